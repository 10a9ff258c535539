from datetime import UTC, datetime

import pytest

from xpose_ray.evidence.findings.by_fact_checks import with_fact_checks
from xpose_ray.evidence.findings.by_photo import with_photo_history
from xpose_ray.evidence.findings.deciding import Finding

CLAIM = "The Tarn dam burst."
NONE, SUPPORTED, REFUTED = (
    Finding("not_enough", "None."),
    Finding("supported", "Yes.", "p", 1),
    Finding("refuted", "No.", "p", 0, 1),
)


def match(rating, **changes):
    row = {"claim": CLAIM, "rating": rating, "publisher": "Checks", "reviewed_at": None}
    return row | {"confident": True, "is_denied": False} | changes


@pytest.mark.parametrize(
    ("by_quotes", "claims", "matches", "finding"),
    [
        (SUPPORTED, [CLAIM], [match("False")], "refuted"),
        (NONE, [CLAIM], [match("True")], "supported"),
        (NONE, [CLAIM, "Forty people died."], [match("True")], "not_enough"),
        (NONE, ["The Tarn dam burst and killed forty people."], [match("True")], "not_enough"),
        (SUPPORTED, [CLAIM], [match("False", reviewed_at=datetime(2015, 1, 1, tzinfo=UTC))], "conflicting"),
        (REFUTED, [CLAIM], [match("True")], "conflicting"),
        (NONE, [CLAIM], [match("True"), match("False")], "conflicting"),
        (NONE, [CLAIM], [match("Half true")], "not_enough"),
        (NONE, [CLAIM], [match("False", confident=False)], "not_enough"),
        (SUPPORTED, [CLAIM], [match("False", is_denied=True)], "supported"),
    ],
)
def test_a_confident_match_with_a_clear_rating_decides(by_quotes, claims, matches, finding):
    assert with_fact_checks(by_quotes, claims, matches, datetime(2025, 3, 14, tzinfo=UTC)).finding == finding


@pytest.mark.parametrize(
    ("text", "by_quotes", "year", "finding", "is_cited"),
    [
        ("This photo shows the flood today.", SUPPORTED, 2019, "conflicting", True),
        ("This photo shows the flood today.", NONE, 2019, "refuted", True),
        ("The mayor resigned today. This is a sad day at the scene.", NONE, 2019, "not_enough", True),
        ("The town is under water right now.", NONE, 2019, "not_enough", True),
        ("The town is under water right now.", SUPPORTED, 2019, "supported", True),
        ("The council met today.", NONE, 2019, "not_enough", True),
        ("The council meets in spring.", NONE, 2019, "not_enough", False),
        ("The council met today (file photo).", NONE, 2019, "not_enough", False),
        ("This photo from today is fake.", NONE, 2019, "not_enough", False),
        ("This photo shows the flood today.", NONE, 2025, "not_enough", False),
    ],
)
def test_an_old_photo_refutes_only_a_post_that_passes_it_off_as_new(text, by_quotes, year, finding, is_cited):
    page = {"page_id": "old", "source": "https://a.example/flood", "title": "Flood"}
    page["published_at"] = datetime(year, 3, 10, tzinfo=UTC)
    found = with_photo_history(by_quotes, {"posted_at": datetime(2025, 3, 14, tzinfo=UTC)}, text, [page])
    assert (found.finding, "a.example on 2019-03-10" in found.reason) == (finding, is_cited)
