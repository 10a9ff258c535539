import json

import pytest

import xpose_ray
from tests.helpers import article, rows, write_csv

REVIEW = {
    "@type": "ClaimReview",
    "url": "https://checks.example/dam",
    "claimReviewed": "The Tarn dam &amp; weir burst.",
    "name": "No, the dam stands",
    "datePublished": "2025-03-15 10:30:00 UTC",
    "author": {"@type": "Organization", "name": "Checks"},
    "reviewRating": {"ratingValue": "5", "alternateName": "False"},
}
EXPECTED = ("https://checks.example/dam", "The Tarn dam & weir burst.", "False", "Checks", "2025-03-15")


def stored(workspace):
    return [
        (r["fact_check_url"], r["claim"], r["rating"], r["publisher"], r["reviewed_at"] and f"{r['reviewed_at']:%F}")
        for r in rows("fact_checks", workspace)
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("feed.json", {"dataFeedElement": [{"item": None}, {"item": [None, REVIEW]}, None]}),
        ("one.jsonld", REVIEW),
        ("lines.jsonl", REVIEW),
        ("graph.json", {"@graph": [{"@type": "WebPage"}, REVIEW | {"author": [REVIEW["author"]]}]}),
        ("table.json", [dict(zip(["url", "claim", "rating", "publisher", "date"], EXPECTED, strict=True))]),
    ],
)
def test_each_shape_gives_the_same_row_once(workspace, tmp_path, name, content):
    (tmp_path / name).write_text(json.dumps(content), encoding="utf-8-sig")
    reports = [xpose_ray.import_data("claim-reviews", tmp_path / name, workspace) for _ in range(2)]
    assert [dict(report.counts["fact-checks"]) for report in reports] == [{"added": 1}, {"unchanged": 1}]
    assert stored(workspace) == [EXPECTED]


def test_a_review_without_a_claim_is_counted_and_one_without_a_date_is_kept(workspace, tmp_path):
    bare = {"@type": "ClaimReview", "url": "https://www.b.example/1", "claimReviewed": "Pigs fly."}
    (tmp_path / "feed.json").write_text(json.dumps([REVIEW | {"claimReviewed": ""}, bare]))
    report = xpose_ray.import_data("claim-reviews", tmp_path / "feed.json", workspace)
    assert report.problems == {"no_claim_or_url": ["feed.json, review 1"]}
    assert stored(workspace) == [("https://www.b.example/1", "Pigs fly.", None, "b.example", None)]


def test_a_corrected_rating_replaces_the_old_one(workspace, tmp_path):
    for rating in ("True", "False"):
        file = write_csv(
            tmp_path / "checks.csv", ["URL", "Claim", "Verdict"], ["https://a.example", "Pigs fly.", rating]
        )
        xpose_ray.import_data("claim-reviews", file, workspace)
    assert rows("fact_checks", workspace, "rating") == ["False"]


def test_an_imported_pages_markup_fills_the_same_table(workspace, tmp_path):
    markup = f'<script type="application/ld+json">{json.dumps(REVIEW)}</script>'
    markup += '<link rel="canonical" href="https://checks.example/dam">'
    (tmp_path / "dam.html").write_bytes(article("Dam", "The dam stands, engineers say. " * 9, head=markup))
    xpose_ray.import_data("pages", tmp_path / "dam.html", workspace)
    assert stored(workspace) == [(*EXPECTED[:3], "checks.example", EXPECTED[4])]
