"""`check` says only what is known: failures, missing evidence, and the model that it chose."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import xpose_ray
from tests.commands.check.shared import DAM
from tests.helpers import article, on_endpoint, write_csv
from tests.vlm.chat_server import default_reply
from xpose_ray.commands.check.columns import cells_of
from xpose_ray.commands.check.request import prepare, reader_of
from xpose_ray.commands.display import check_summary
from xpose_ray.training.metrics import scores
from xpose_ray.workspace.model_files import beats_guessing

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[2] / "release" / "format-1" / "workspace"


def page_of(workspace, post):
    file = workspace.parent / "report.html"
    xpose_ray.review_report(file, workspace, post_ids=[post["post_id"]])
    return file.read_text()


def test_a_post_whose_requests_all_failed_is_not_said_to_have_no_evidence(check, library, chat):
    chat.reply = lambda seen: "" if seen.step == "selection" else default_reply(seen)
    settings = on_endpoint(chat, "excerpts")
    report = check(text=DAM, overrides=settings)
    (post,) = report.posts
    assert post["reason"] == "not_built" and post["problems"][0].startswith("vlm_empty_reply: excerpts failed for http")
    for shown in (check_summary(report, None), str(cells_of(post))):
        assert "vlm_empty_reply" in shown and "No usable quote" not in shown
    page = page_of(library, post)
    assert "Choosing quotes failed" in page and "No evidence was found" not in page

    chat.reply = default_reply
    (post,) = check(text=DAM, overrides=settings).posts
    assert (post["reason"], post["problems"]) == ("no_judge", [])


def test_a_failure_is_shown_beside_the_quotes_that_were_found(check, library, chat):
    chat.reply = lambda seen: "not JSON" if seen.step == "claim" else default_reply(seen)
    (post,) = check(text=DAM, overrides=on_endpoint(chat, "claims")).posts
    assert post["excerpts"] and post["problems"] == ["vlm_not_json: claims failed"]
    assert "Reading the post failed" in page_of(library, post)


def test_a_fact_check_of_another_claim_is_not_said_to_be_about_the_post(check, library, tmp_path):
    review = '<script type="application/ld+json">{"@type": "ClaimReview", "claimReviewed": "Otters run it"}</script>'
    text = "It is false that otters run the Tarn dam, whose keepers are all people and have been for a hundred years."
    (tmp_path / "otters.html").write_bytes(article("Otters", text, head=review))
    xpose_ray.import_data("pages", tmp_path / "otters.html", library)
    (post,) = check(text=DAM).posts
    assert "may be of another claim" in cells_of(post)["facts"]
    assert any("otters" in quote["text"] for quote in post["excerpts"])


def card(labels, answers, classes=2):
    return {"scores": {"validation": scores(labels, answers, classes)}, "data": {"posts": {"validation": len(labels)}}}


@pytest.mark.parametrize(("posts", "shares"), [(20, [0.5, 0.5]), (100, [0.9, 0.1]), (1000, [0.6, 0.3, 0.1])])
def test_neither_the_majority_nor_guessing_passes_for_a_useful_model(posts, shares):
    random = np.random.default_rng(0)
    labels = random.choice(len(shares), posts, p=shares)
    assert not beats_guessing(card(labels, np.zeros(posts), len(shares)))
    lucky = [beats_guessing(card(labels, random.permutation(labels), len(shares))) for _ in range(300)]
    assert np.mean(lucky) < 0.03
    assert beats_guessing(card(labels, labels, len(shares)))


def test_a_perfect_score_on_a_few_posts_or_on_one_class_proves_nothing():
    assert not beats_guessing(card([0, 1, 0, 1], [0, 1, 0, 1]))
    assert not beats_guessing(card([1] * 500, [1] * 500))


@pytest.mark.parametrize(
    ("useful", "chosen"), [([], None), (["toy"], "toy"), (["toy", "plus"], "plus")], ids=["none", "older", "preferred"]
)
def test_check_chooses_only_a_model_that_beats_guessing_and_says_why(workspace, tmp_path, useful, chosen):
    shutil.copytree(STORED, workspace)
    for name in useful:
        file = workspace / "models" / name / "model.json"
        stored = json.loads(file.read_text())
        stored["data"]["posts"]["validation"] = 200
        stored["scores"]["validation"] |= {"macro_f1": 70, "f1_per_class": [70, 70]}
        file.write_text(json.dumps(stored))
    posts = write_csv(tmp_path / "posts.csv", ["text"], [DAM])
    _, asked, model, _ = prepare(workspace, reader_of(posts, (None, (), None), None), None, None, ())
    assert (model and model.name) == chosen
    assert (f"Chose {chosen}" if chosen else "No saved model was used") in asked.notes[-1]
    assert "majority class" in asked.notes[-1]
