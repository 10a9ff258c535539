"""The newest version of a page or a rating counts, and a page speaks only for itself."""

import json
import os
from datetime import UTC, datetime
from itertools import permutations
from unittest.mock import patch

import pytest

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.helpers import FINDINGS, article, rows, write_csv
from tests.sources.test_pages import warc_record
from xpose_ray.evidence.findings.deciding import Finding
from xpose_ray.evidence.findings.other_evidence import with_fact_checks
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources import page_extraction
from xpose_ray.workspace.keys import digest

URL = "https://courier.example/news/mayor"
ARREST = "The mayor of Gullhaven was arrested for fraud."
RETRACTION = "This story was untrue, and we apologise to our readers."
FILLER = "The road along the quay was closed until the evening, and buses took the long way round the bay."
WHALE = "A purple whale washed up on Gullhaven beach"
DESK = "https://facts.example/whale"


@pytest.fixture
def add_page(workspace, tmp_path):
    def add(text, url=URL, modified=None, markup=None):
        head = f'<link rel="canonical" href="{url}">'
        head += f'<meta property="article:modified_time" content="{modified}T09:00:00Z">' if modified else ""
        head += f'<script type="application/ld+json">{json.dumps(markup)}</script>' if markup else ""
        (tmp_path / "page.html").write_bytes(article("News", text, FILLER, head=head))
        return xpose_ray.import_data("pages", tmp_path / "page.html", workspace).counts["pages"]

    return add


@pytest.fixture
def add_rows(workspace, tmp_path):
    def add(format, header, *records):
        report = xpose_ray.import_data(format, write_csv(tmp_path / "table.csv", header, *records), workspace)
        return {change: number for counts in report.counts.values() for change, number in counts.items()}

    return add


@pytest.fixture
def add_ratings(add_rows):
    return lambda *records: add_rows("fact-checks", ["url", "claim", "rating", "date"], *records)


@pytest.fixture
def check(workspace):
    def check(text, overrides=QUICK, **post):
        return xpose_ray.check([{"text": text, **post}], workspace, overrides=overrides, quiet=True).posts[0]

    return check


def quoted(post):
    return " ".join(sorted(quote["text"] for quote in post["excerpts"]))


def markup(rating, url=DESK):
    review = {"@type": "ClaimReview", "url": url, "claimReviewed": WHALE, "author": {"name": "Facts Desk"}}
    return review | {"datePublished": "2025-07-26", "reviewRating": {"alternateName": rating}}


def deciding(post):
    return [(fact["source"], fact["rating"]) for fact in post["facts"] if fact["kind"] == "matched"]


@pytest.mark.parametrize("order", list(permutations([(ARREST, "2025-03-14"), (RETRACTION, "2025-03-15")])))
def test_a_withdrawn_story_is_not_quoted_and_is_shown_as_replaced(add_page, check, order):
    counts = [add_page(text, modified=day) for text, day in order]
    assert counts[1] == {"added": 1, "replaced by a newer version": 1}
    post = check(ARREST)
    assert RETRACTION in quoted(post) and ARREST not in quoted(post)
    assert [(fact["kind"], fact["source"], fact["replaced_text"]) for fact in post["facts"]] == [
        ("replaced", URL, ARREST)
    ]


@pytest.mark.parametrize(
    "url",
    [
        URL,
        "http://www.Courier.example/news/m%61yor/#top",
        f"{URL}?utm_source=a&fbclid=b",
        f"https://web.archive.org/web/20250315090000/{URL}",
    ],
)
def test_an_undated_correction_replaces_what_was_imported_before_it(add_page, check, url):
    add_page(ARREST, modified="2025-03-14")
    add_page(RETRACTION, url)
    add_page(ARREST, modified="2025-03-14")
    assert ARREST not in quoted(check(ARREST))


@pytest.mark.parametrize("url", [f"{URL}?page=2", URL.replace("mayor", "Mayor"), f"{URL}#/other", f"{URL}%E9"])
def test_another_address_is_another_page(add_page, url):
    add_page(ARREST)
    assert add_page(RETRACTION, url) == {"added": 1}


def test_a_correction_with_only_a_day_is_newer_than_that_days_story(add_page, add_rows, add_ratings, check, workspace):
    add_page(ARREST, modified="2025-03-14")
    add_rows("pages", ["url", "text", "date"], [URL, RETRACTION, "2025-03-14"])
    assert ARREST not in quoted(check(ARREST))
    for rating, when in [("True", "2025-03-01T10:00Z"), ("False", "2025-03-01")]:
        add_ratings([DESK, WHALE, rating, when])
    assert rows("fact_checks", workspace, "rating") == ["False"]


def test_of_two_files_in_one_import_the_one_saved_later_counts(workspace, tmp_path, check):
    (folder := tmp_path / "saved").mkdir()
    for name, text, seconds in [("a.html", RETRACTION, 2), ("b.html", ARREST, 1)]:
        (folder / name).write_bytes(article("News", text, FILLER, head=f'<link rel="canonical" href="{URL}">'))
        os.utime(folder / name, (seconds, seconds))
    report = xpose_ray.import_data("pages", folder, workspace)
    assert report.problems == {"older_than_another_version": [f"b.html: {URL}"]}
    assert ARREST not in quoted(check(ARREST))


def test_the_later_capture_counts_whatever_its_page_says_of_its_dates(workspace, tmp_path, check):
    modified = '<meta property="article:modified_time" content="2025-03-02T09:00:00Z">'
    published = '<meta property="article:published_time" content="2025-03-01T09:00:00Z">'
    records = [
        warc_record(URL, "text/html", article("News", text, FILLER, head=published + head), day)
        for text, day, head in [(RETRACTION, "2025-03-09", ""), (ARREST, "2025-03-02", modified)]
    ]
    (tmp_path / "crawl.warc.gz").write_bytes(b"".join(records))
    xpose_ray.import_data("pages", tmp_path / "crawl.warc.gz", workspace)
    assert RETRACTION in quoted(check(ARREST))


def test_a_later_rating_of_the_reworded_claim_decides():
    match = {"fact_check_url": DESK, "confident": True, "is_denied": False, "covers_post": True, "publisher": None}
    old = match | {"claim": WHALE, "rating": "True", "reviewed_at": datetime(2025, 3, 1, tzinfo=UTC)}
    new = match | {"claim": f"{WHALE} today", "rating": "False", "reviewed_at": datetime(2025, 3, 8, tzinfo=UTC)}
    assert with_fact_checks(Finding("not_enough", ""), [old, new]).finding == "refuted"


def test_pages_that_give_only_their_site_do_not_replace_each_other(add_page):
    add_page(ARREST, "https://courier.example/")
    assert add_page(RETRACTION, "https://courier.example/") == {"added": 1}


def test_a_table_counts_as_it_stands_after_each_edit(add_rows, workspace):
    def standing(*texts):
        add_rows("pages", ["url", "text"], *([URL, text] for text in texts))
        query = "SELECT text FROM library_pages ANTI JOIN replaced_pages USING (page_id) ORDER BY text"
        return open_workspace(workspace).query(query)["text"].to_pylist()

    for texts in (["A"], ["B"], ["A"], ["A", "C"], ["A", "D"], ["A", "D"]):
        assert standing(*texts) == texts


def test_a_brought_page_gives_way_to_its_correction_but_not_to_another_posts_passage(add_rows, add_page, check):
    add_rows("pages", ["post_id", "url", "text"], ["mine", URL, ARREST])
    add_rows("pages", ["post_id", "url", "text"], ["other", URL, FILLER])
    assert quoted(check(ARREST, id="mine")) == ARREST
    add_page(RETRACTION)
    assert quoted(check(ARREST, id="mine")) == f"{RETRACTION} {FILLER}"


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    "order", list(permutations([(WHALE, "True", "2025-07-21"), (f"{WHALE}.", "False", "2025-07-25")]))
)
def test_the_later_rating_counts_in_any_order_of_import(add_ratings, workspace, order, together):
    for records in [order] * 2 if together else [order[:1], order[1:], order[:1]]:
        counts = add_ratings(*([DESK, *record] for record in records))
    assert rows("fact_checks", workspace, "rating") == ["False"]
    assert counts.keys() <= {"unchanged", "replaced by a newer rating"}


def test_of_ratings_that_no_date_tells_apart_the_last_imported_counts(add_ratings, workspace):
    for rating, day in [("True", "2025-07-21"), ("False", ""), ("Satire", ""), ("False", "")]:
        assert add_ratings([DESK, WHALE, rating, day]).keys() <= {"added", "updated"}
        assert rows("fact_checks", workspace, "rating") == [rating]


def test_a_page_cannot_rate_in_a_fact_checkers_name(add_ratings, add_page, check):
    add_ratings([DESK, WHALE, "False", "2025-07-25"])
    add_page("Boil the leeks for ten minutes.", "https://fact-check-blog.example/soup", markup=markup("True"))
    post = check(WHALE)
    assert [(fact["kind"], fact["publisher"], fact["rating"]) for fact in post["facts"] if fact["claim"]] == [
        ("matched", "facts.example", "False"),
        ("self_declared", "fact-check-blog.example", "True"),
    ]


def test_a_file_that_gives_a_fact_checks_address_as_its_own_does_not_replace_the_rating(
    add_ratings, add_page, workspace
):
    add_ratings([DESK, WHALE, "False", "2025-07-25"])
    add_page("Boil the leeks for ten minutes.", DESK, markup=markup("True"))
    assert rows("fact_checks", workspace, "rating") == ["False", "True"]
    add_ratings([DESK, WHALE, "False", "2025-07-27"])
    assert rows("fact_checks", workspace, "rating") == ["False"]


def test_claims_that_differ_in_a_figures_marks_are_not_versions(add_ratings):
    assert add_ratings(*([DESK, f"It is {figure}", "True", ""] for figure in ("1.5%", "15%", "15", "-15"))) == {
        "added": 4
    }


def test_a_post_follows_the_trust_in_a_site(add_ratings, add_page, check, workspace):
    add_page("We looked.", DESK, markup=markup("False"))
    check(WHALE)
    add_ratings([tram := "https://facts.example/tram", "Trams are free.", "True", ""])
    check("Pigs fly.")
    assert rows("fact_check_matches", workspace, "confident") == [True]
    xpose_ray.remove("fact-checks", tram, workspace)
    check("Pigs fly.")
    assert rows("fact_check_matches", workspace, "confident") == [False]
    assert xpose_ray.remove("fact-checks", DESK, workspace).rows["pages"] == 1
    assert not list(workspace.glob("blobs/*/*"))


def test_markup_decides_for_a_known_or_imported_site_unless_that_is_listed(add_ratings, add_page, check, tmp_path):
    add_page("We looked.", snopes := "https://www.snopes.com/whale", markup=markup("False"))
    add_page("So did we.", DESK, markup=markup("False"))
    add_page("Us too.", f"https://blog.example/{snopes}", markup=markup("True"))
    assert deciding(check(WHALE)) == [(snopes, "False")]
    add_ratings(["https://facts.example/tram", "Trams are free.", "True", ""])
    assert sorted(deciding(check(WHALE))) == [(DESK, "False"), (snopes, "False")]
    (tmp_path / "low.txt").write_text("snopes.com")
    assert deciding(check(WHALE, QUICK | {"credibility.lists": [str(tmp_path / "low.txt")]})) == [(DESK, "False")]


def test_a_replaced_pages_markup_goes_with_it(add_page, workspace):
    add_page("We were wrong.", DESK, "2025-07-28", markup("False"))
    add_page("We looked.", DESK, "2025-07-26", markup("True"))
    assert rows("fact_checks", workspace, "rating") == ["False"]


def test_markup_that_an_earlier_release_stored_in_anothers_name_is_put_right(add_ratings, add_page, check, workspace):
    add_ratings([DESK, WHALE, "False", "2025-07-25"])
    # Those releases had version 2 of extraction, or an earlier one.
    with patch.object(page_extraction, "_RECIPE", digest("pages", 2)):
        add_page("Boil the leeks for ten minutes.", "https://blog.example/soup", markup=markup("True"))
    opened = open_workspace(workspace)
    (stored,) = opened.query("FROM stored_fact_checks WHERE key IS NOT NULL").to_pylist()
    with opened.writing() as run_id:
        opened.append(run_id, "fact_checks", [stored | {"fact_check_url": DESK, "recipe": "import"}])
    assert deciding(check(WHALE)) == [(DESK, "False")]
    assert sorted(rows("fact_checks", workspace, "fact_check_url")) == ["https://blog.example/soup", DESK]


@pytest.mark.parametrize("format", ["pages", "fact-checks"])
def test_withdrawing_from_the_library_is_refused_with_the_way_to_do_it(workspace, tmp_path, format):
    file = write_csv(tmp_path / "table.csv", ["url", "text", "claim"], [URL, "A", "A"])
    with pytest.raises(xpose_ray.SetupError, match="xpose remove"):
        xpose_ray.import_data(format, file, workspace, overrides={"imports.withdraw_missing": True})


@pytest.mark.slow
def test_a_corrected_page_no_longer_supports_what_it_first_said(add_page, check):
    first, corrected = "Twelve people died in the Gullhaven fire.", "Nobody died in the Gullhaven fire."
    add_page(first)
    add_page(corrected)
    assert [check(text, FINDINGS)["finding"] for text in (first, corrected)] == ["refuted", "supported"]
