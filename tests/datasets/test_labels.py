"""A workspace's classes have the same names and order in a model, its verdicts, the audit and the review page."""

from datetime import UTC, datetime

import pytest

import xpose_ray
from tests.helpers import rows, train_inline, write_csv
from xpose_ray.assessing.verdicts import predict_verdicts
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.audit.report import audit_text
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.choices import Choices

TEXTS = {"false": "shocking secret hoax", "unsure": "somebody perhaps heard", "true": "calm weather report"}
CLASSES = ["labelled unsure", "true", "false"]
WORDS_ALONE = {
    "detector": {"name": "tree-rvnn", "tree_rvnn": {"width": 16, "vocabulary": 512}},
    "train": {"learning_rate": 0.01, "epochs": 6},
}


@pytest.fixture
def labelled(workspace, tmp_path):
    posts = [(f"{label}-{n}", f"{text} {n}", label) for n in range(10) for label, text in TEXTS.items()]
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ("id", "text", "label"), *posts), workspace)
    return workspace


def test_the_classes_have_one_order_and_none_is_an_abstention(labelled):
    model, workspace = train_inline(labelled, "words", WORDS_ALONE), open_workspace(labelled)
    verdicts = {row["post_id"]: row for row in predict_verdicts(PostSet(workspace, load_config()), model)}
    assert (verdicts["unsure-0"]["verdict"], verdicts["unsure-0"]["reason"]) == ("labelled unsure", None)
    assert [each["label"] for each in verdicts["unsure-0"]["probabilities"]] == model.card["classes"] == CLASSES

    report = xpose_ray.audit(labelled, shortcuts=False)
    assert [list(counts) for counts in report["posts_by_split"].values()] == [CLASSES] * 3
    assert " ".join(["split", *CLASSES]) in " ".join(audit_text(report).split())

    choices = Choices(workspace.manifest, {row["verdict"] for row in verdicts.values()})
    assert choices.offered == [*CLASSES, "unsure"]
    assert choices.agreeing(verdicts["unsure-0"]) == "labelled unsure"


def test_a_review_can_give_the_class_labelled_unsure_and_an_unsure_one_changes_nothing(labelled):
    workspace, contents = (
        open_workspace(labelled),
        {post["post_id"]: post["content_id"] for post in rows("posts", labelled)},
    )
    for post_id, verdict in {"true-0": "labelled unsure", "true-1": "unsure"}.items():
        review = {"post_id": post_id, "content_id": contents[post_id], "reviewed_at": datetime.now(UTC)}
        workspace.append("review", "reviews", [review | {"verdict": verdict}])
    posts = PostSet(workspace, load_config(None, {"data.reviews": True}))
    learnt = {post["post_id"]: posts.classes[label] for post, label in zip(posts.posts, posts.labels, strict=True)}
    assert (learnt["true-0"], learnt["true-1"], posts.classes) == ("labelled unsure", "true", CLASSES)
