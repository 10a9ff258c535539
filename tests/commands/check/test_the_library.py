"""Fact-checks and photos, from their import to what `check` and the report say."""

import random

import pytest

import xpose_ray
from benchmarks.photo_edits import as_shared, screenshot
from tests.commands.check.shared import QUICK
from tests.helpers import FINDINGS, build_inline, rows, write_csv
from tests.library.test_photo_matching import scene

CHECKS = [
    ("url", "claim", "rating", "publisher", "date"),
    (
        "https://checks.example/dam",
        "The Tarn dam burst and flooded Port Quillon.",
        "Pants on Fire",
        "Checks",
        "2025-03-15",
    ),
    ("https://checks.example/tram", "A tram ticket in Vellmark will cost 40 crowns.", "True", "Checks", "2025-10-03"),
]


@pytest.fixture
def with_fact_checks(workspace, tmp_path):
    xpose_ray.import_data("fact-checks", write_csv(tmp_path / "checks.csv", *CHECKS), workspace)
    return workspace


def with_photo(workspace, folder, image):
    (folder / "old.jpg").write_bytes(as_shared(image, random.Random(1)))
    page = ["https://a.example/flood", "The river rose in June.", "Flood in Dunmere", "2019-06-01", "old.jpg"]
    file = write_csv(folder / "pages.csv", ["url", "text", "title", "published_at", "image"], page)
    xpose_ray.import_data("pages", file, workspace)


def test_fact_checks_alone_are_enough_and_a_detector_reads_none(with_fact_checks, tmp_path):
    texts = ["Tarn dam burst, Port Quillon flooded!", "A tram ticket in Vellmark will cost 90 crowns.", "Pigs fly."]
    file = write_csv(tmp_path / "posts.csv", ["text"], *([text] for text in texts))
    report = xpose_ray.check(file, with_fact_checks, out=tmp_path / "out.csv", overrides=QUICK, quiet=True)
    assert [[fact["kind"] for fact in post["facts"]] for post in report.posts] == [["matched"], ["possible_match"], []]
    sentence = (
        "Already checked: Checks rated “The Tarn dam burst and flooded Port Quillon.” as “Pants on Fire” on 2025-03-15"
    )
    assert f"{sentence} (https://checks.example/dam)" in (tmp_path / "out.csv").read_text("utf-8-sig")
    assert rows("fact_check_matches", with_fact_checks, "confident") == [True, False]
    assert rows("excerpts", with_fact_checks) == []

    xpose_ray.review_report(tmp_path / "report.html", with_fact_checks, post_ids=[report.posts[0]["post_id"]])
    assert all(words in (tmp_path / "report.html").read_text() for words in ("Already checked", "Pants on Fire"))


@pytest.mark.slow
def test_a_fact_check_that_only_shares_a_topic_is_not_shown_and_a_translated_one_is(with_fact_checks):
    texts = ["The mayor of Vellmark has bought a new car.", "El billete de tranvía costará cuarenta coronas."]
    report = xpose_ray.check([{"text": text} for text in texts], with_fact_checks, overrides=FINDINGS, quiet=True)
    assert [len(post["facts"]) for post in report.posts] == [0, 1]


@pytest.mark.slow
def test_a_fact_check_decides_unless_the_post_denies_its_claim(with_fact_checks, tmp_path):
    findings = {
        "BREAKING: Port Quillon is flooded after the Tarn dam burst!": "refuted",
        "The Tarn dam did not burst and Port Quillon is not flooded.": "not_enough",
        "Vellmark tram tickets are going to cost 40 crowns.": "supported",
    }
    file = write_csv(tmp_path / "posts.csv", ["text"], *([text] for text in findings))
    posts = xpose_ray.check(file, with_fact_checks, overrides=FINDINGS, quiet=True).posts
    assert [post["finding"] for post in posts] == list(findings.values())
    assert posts[0]["verdict"] == "misleading" and "Pants on Fire" in posts[0]["finding_reason"]


@pytest.mark.slow
def test_a_fact_check_decides_only_the_claim_that_it_rated(workspace, tmp_path):
    rated = [
        "The Tessel vaccine causes autism in children.",
        "A video shows the Pellam tower collapsing in an earthquake.",
        "The mayor of Brisk was arrested for smuggling gold.",
        "青川市自来水检出剧毒物质，已全面停水。",
        "No, the Ferris lighthouse was not sold to a foreign prince",
    ]
    checks = ([f"https://checks.example/{number}", claim, "False"] for number, claim in enumerate(rated))
    xpose_ray.import_data("fact-checks", write_csv(tmp_path / "c.csv", CHECKS[0][:3], *checks), workspace)
    expected = {
        "The Tessel vaccine gives children autism.": ("refuted", True),
        "The Tessel vaccine causes fever in children.": ("not_enough", False),
        "An earthquake damaged the Pellam tower.": ("not_enough", False),
        "the mayor of halden was arrested for smuggling gold": ("not_enough", False),
        "临海市自来水检出剧毒物质，已全面停水。": ("not_enough", False),
        "The Ferris lighthouse was not sold to a foreign prince.": ("not_enough", True),
        "The Ferris lighthouse was sold to a foreign prince.": ("refuted", True),
    }
    posts = xpose_ray.check([{"text": text} for text in expected], workspace, overrides=FINDINGS, quiet=True).posts
    found = [(post["finding"], any(fact["kind"] == "matched" for fact in post["facts"])) for post in posts]
    assert found == list(expected.values())


@pytest.mark.slow
def test_a_verdict_follows_its_finding_when_a_build_changes_that(with_fact_checks, tmp_path):
    url, claim, *_ = CHECKS[2]
    (post,) = xpose_ray.check(None, with_fact_checks, text=claim, overrides=FINDINGS, quiet=True).posts
    assert post["verdict"] == "not misleading"
    for day, rating, verdict in (("04", "False", ("misleading", None)), ("05", "Half true", ("unsure", "not_enough"))):
        changed = write_csv(tmp_path / f"{day}.csv", CHECKS[0], [url, claim, rating, "Checks", f"2025-10-{day}"])
        xpose_ray.import_data("fact-checks", changed, with_fact_checks)
        build_inline(with_fact_checks)
        assert [(row["verdict"], row["reason"]) for row in rows("verdicts", with_fact_checks)] == [verdict]


@pytest.mark.parametrize(("is_same", "kinds"), [(True, ["first_image"]), (False, [])])
def test_an_undated_post_gets_the_earliest_date_of_its_image_and_not_of_a_lookalike(
    workspace, tmp_path, is_same, kinds
):
    with_photo(workspace, tmp_path, screenshot(None, random.Random(1)))
    screenshot(None, random.Random(1 if is_same else 2)).save(tmp_path / "post.png")
    (post,) = xpose_ray.check(None, workspace, images=tmp_path / "post.png", overrides=QUICK, quiet=True).posts
    assert [fact["kind"] for fact in post["facts"]] == kinds


@pytest.mark.slow
def test_an_old_photo_in_a_screenshot_is_found_shown_and_cited(workspace, tmp_path):
    with_photo(workspace, tmp_path, scene(1))
    screenshot(scene(1), random.Random(1)).save(tmp_path / "post.png")
    asked = {"text": "Photo of Port Quillon this morning", "images": tmp_path / "post.png", "posted_at": "2025-03-14"}
    (post,) = xpose_ray.check(None, workspace, **asked, overrides=FINDINGS, quiet=True).posts
    assert post["finding"] == "refuted" and "a.example on 2019-06-01" in post["finding_reason"]
    xpose_ray.review_report(tmp_path / "report.html", workspace, post_ids=[post["post_id"]])
    assert (tmp_path / "report.html").read_text().count('<div class="marked">') == 2
