import pytest

import xpose_ray
from tests.helpers import article, rows, write_csv
from xpose_ray.web.extract import extract_article
from xpose_ray.web.fact_checks import is_fact_check_url

BODY = "The picture of the harbour of Port Quillon was taken years before the storm, and in another country."


@pytest.mark.parametrize(
    ("url", "flagged"),
    [
        ("https://www.snopes.com/news/a", True),
        ("https://factcheck.afp.com/a", True),
        ("https://www.lemonde.fr/les-decodeurs/article/a", True),
        ("https://news.example/fact-check/a", True),
        ("https://news.example/article/fact-check-harbour-photo", True),
        ("https://news.example/2025/harbour-photo-fact-check-storm/1234/", True),
        ("https://news.example/harbour-photo-factcheck.html", True),
        ("https://news.example/tech/platform-drops-its-fact-checkers", False),
        ("https://www.lemonde.fr/sport/a", False),
        ("https://news.example/tech/platform-ends-fact-checking-programme", False),
        ("https://notsnopes.com/a?from=snopes.com", False),
        (None, False),
    ],
)
def test_domains_and_sections(url, flagged):
    assert is_fact_check_url(url) == flagged


@pytest.mark.parametrize(
    ("head", "text", "flagged"),
    [
        ('<script type="application/ld+json">{"@graph": [{"@type": ["Article", "ClaimReview"]}]}</script>', "", True),
        ('<script type="application/ld+json">{"@type": "ClaimReview", "claimReviewed": ""a""}</script>', "", True),
        ("", '<span itemscope itemtype="https://schema.org/ClaimReview">False</span>', True),
        ('<script type="application/ld+json">{"headline": "ClaimReview"}</script>', '"@type": "ClaimReview"', False),
    ],
)
def test_claim_review_markup(head, text, flagged):
    page = extract_article(article("Harbour", BODY + text, head=head), None).page_row("https://a.example/")
    assert page["is_fact_check"] == flagged


def test_a_table_of_pages_is_flagged_by_url(tmp_path, workspace):
    flags = {"https://fullfact.org/a": True, "https://a.example/": False}
    xpose_ray.import_data(
        "pages", write_csv(tmp_path / "t.csv", ["url", "text"], *([u, BODY] for u in flags)), workspace
    )
    assert {page["url"]: page["is_fact_check"] for page in rows("pages", workspace)} == flags
