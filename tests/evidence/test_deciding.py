"""From measurements to a finding, with the shipped weights."""

from datetime import UTC, datetime

import pytest

from xpose_ray.evidence.findings.deciding import Finding, decide, stance_of
from xpose_ray.evidence.findings.other_evidence import with_fact_checks, with_photo
from xpose_ray.evidence.stances import DOUBTS, FRAMING
from xpose_ray.evidence.stances.quotes import Quote

STATEMENTS = ("The bridge opened.", "Fares are 40 crowns.")
SAID = " ".join(STATEMENTS)
YES, NO, UNREAD = {"entailment": 0.99}, {"contradiction": 0.99}, {"unread": "unrelated"}
POSTED_AT = datetime(2025, 3, 14, tzinfo=UTC)


def quote(*readings, site="a", text=None, **known):
    usual = dict.fromkeys(("entailment", "contradiction", *DOUBTS, *FRAMING), 0) | {
        "is_denied": False,
        "is_of_photo": False,
        "cannot_vouch": None,
    }
    text = text or f"{site} wrote {site}{site}."
    row = Quote(site, text, text, f"https://{site}.example/story", **known)._asdict()
    row["readings"] = [usual | {"statement": STATEMENTS[number]} | own for number, own in enumerate(readings)]
    return row | stance_of(row["readings"])


@pytest.mark.parametrize(
    ("quotes", "finding"),
    [
        ([], "not_enough"),
        ([quote({}, UNREAD)], "not_enough"),
        ([quote(YES, UNREAD)], "not_enough"),
        ([quote(YES, UNREAD), quote(UNREAD, YES, site="b")], "supported"),
        ([quote(YES, UNREAD), quote(UNREAD, NO, site="b")], "refuted"),
        ([quote(YES, YES), quote(UNREAD, NO, site="b")], "conflicting"),
        ([quote(NO), *(quote(YES, site=site) for site in "bcdefghijklmnop")], "supported"),
        ([quote(NO | {"is_denied": True})], "supported"),
        ([quote(YES | {"is_denied": True})], "refuted"),
        ([quote(NO | {"is_denied": None})], "not_enough"),
    ],
)
def test_all_sources_are_weighed_on_every_statement(quotes, finding):
    assert decide(SAID, quotes).finding == finding


@pytest.mark.parametrize(
    ("one", "code", "words"),
    [
        (quote(YES | {"hearsay": 1, "echo": 1}), "hearsay", "only passes it on"),
        (quote(YES | {"cannot_vouch": "other_picture"}), "other_picture", "does not have the post's photo"),
        (quote(YES | {"cannot_vouch": "repost"}), "repost", "is a copy of the post"),
        (quote({"unread": "too_old"}), "too_old", "is much older than the post"),
        (quote({"entailment": 0.01}), "inconclusive", "does not settle it"),
    ],
)
def test_an_abstention_names_the_statement_and_why_its_quote_was_set_aside(one, code, words):
    found = decide(SAID, [one])
    assert (found.finding, one["set_aside"]) == ("not_enough", code)
    assert "“The bridge opened”" in found.reason and words in found.reason


RUMOUR, FACT_CHECK = {"hearsay": 1, "echo": 1}, {"cannot_vouch": "fact_check"}


def others(reading, sites):
    return [quote(reading, site=site) for site in sites]


@pytest.mark.parametrize(
    ("quotes", "finding", "words"),
    [
        ([quote(YES), *others(YES | RUMOUR, "b")], "not_enough", "calls it a rumour"),
        ([quote(YES), *others(FACT_CHECK, "b")], "not_enough", "calls it a rumour"),
        ([*others(YES, "acd"), *others(YES | RUMOUR, "b")], "supported", "2 other sources"),
        ([quote(YES), *others(NO | {"hearsay": 1, "echo": 0}, "b")], "supported", "a.example"),
        ([quote(YES), *others({"cannot_vouch": "imitation"}, "b")], "not_enough", "is outweighed"),
        ([quote(YES), *others({}, "bcdefghij")], "supported", "a.example"),
        (others({"entailment": 0.45}, "abcdefghij"), "not_enough", "does not settle it"),
        ([quote(NO | {"is_denied": True}), *others(FACT_CHECK | {"is_denied": True}, "b")], "supported", "a.example"),
    ],
)
def test_a_source_that_takes_the_statement_for_a_rumour_weighs_against_support(quotes, finding, words):
    found = decide(SAID, quotes)
    assert found.finding == finding and words in found.reason


@pytest.mark.parametrize(
    "reading", [{"entailment": 0.5}, {"contradiction": 0.5}, {"entailment": 1, "changed_detail": 1}]
)
def test_one_unsure_quote_decides_nothing(reading):
    assert decide(SAID, [quote(reading)]).finding == "not_enough"


def read_again(one, answer, is_cited=True):
    return one | {"answer": answer, "is_cited": is_cited}


@pytest.mark.parametrize(
    ("one", "answer", "finding"),
    [
        (quote(YES), "supported", "supported"),
        (quote(YES), "not_enough", "not_enough"),
        (quote(NO), "not_enough", "not_enough"),
        (quote(NO | {"is_denied": True}), "supported", "supported"),
        (quote(YES), "refuted", "not_enough"),
        # It tips what the first reader leans to, and decides nothing by itself.
        (quote({"entailment": 0.51}), "supported", "supported"),
        (quote({}), "supported", "not_enough"),
        (quote({}), "refuted", "not_enough"),
        (quote(YES, UNREAD), "supported", "not_enough"),
        (quote(YES | {"cannot_vouch": "other_picture"}), "supported", "not_enough"),
    ],
)
def test_the_second_reader_is_weighed_with_the_first(one, answer, finding):
    assert decide(SAID, [read_again(one, answer)]).finding == finding


@pytest.mark.parametrize("answer", ["supported", "refuted", "not_enough"])
def test_the_second_reader_neither_makes_evidence_nor_silences_a_source(answer):
    neutral = [read_again(quote({}, site=site), answer) for site in "abc"]
    assert decide(SAID, neutral).finding == "not_enough"
    assert (
        decide(SAID, [read_again(quote(YES), answer), read_again(quote(NO, site="b"), answer)]).finding == "conflicting"
    )


def test_the_reason_cites_the_surest_quote_and_what_differs():
    sure = quote(NO | {"post_says": "40", "quote_says": "4", "changed_detail": 1}, site="b", text="Fares are 4 crowns.")
    found = decide(SAID, [quote({"contradiction": 0.8}), sure])
    assert found.page_id == "b"
    assert found.reason == (
        "Refuted by b.example, which has 4 where the post has 40, and by 1 other source: “Fares are 4 crowns.”"
    )


def test_ten_copies_of_one_story_are_one_source_and_no_surer_than_one():
    copies = [quote(YES, site=site, text="The bridge opened at noon, to cheers.") for site in "abcdefghij"]
    one, ten, two = (decide(SAID, own) for own in (copies[:1], copies, [*copies, quote(YES, site="z")]))
    assert (ten.supporting, two.supporting) == (1, 2)
    assert one.confidence == ten.confidence < two.confidence


NONE, SUPPORTED, REFUTED = (
    Finding("not_enough", "None."),
    Finding("supported", "Yes.", "p", 1),
    Finding("refuted", "No.", "p", 0, 1),
)


def match(rating, **changes):
    row = {"claim": SAID, "rating": rating, "publisher": "Checks", "reviewed_at": None, "fact_check_url": rating}
    return row | {"confident": True, "is_denied": False, "covers_post": True} | changes


@pytest.mark.parametrize(
    ("by_quotes", "matches", "finding"),
    [
        (SUPPORTED, [match("False")], "refuted"),
        (NONE, [match("True")], "supported"),
        (NONE, [match("True", covers_post=False)], "not_enough"),
        (SUPPORTED, [match("False", reviewed_at=datetime(2015, 1, 1, tzinfo=UTC))], "conflicting"),
        (REFUTED, [match("True")], "conflicting"),
        (NONE, [match("True"), match("False")], "conflicting"),
        (NONE, [match("Half true")], "not_enough"),
        (NONE, [match("False", confident=False)], "not_enough"),
        (SUPPORTED, [match("False", is_denied=True)], "supported"),
    ],
)
def test_a_confident_match_with_a_clear_rating_decides(by_quotes, matches, finding):
    assert with_fact_checks(by_quotes, matches, POSTED_AT).finding == finding


AS_NEW = {"statement": "This photo shows the flood today.", "is_of_photo": True}


@pytest.mark.parametrize(
    ("readings", "by_quotes", "day", "finding", "photo"),
    [
        ([AS_NEW], SUPPORTED, "2019-03-10", "conflicting", "other_context"),
        ([AS_NEW], NONE, "2019-03-10", "refuted", "other_context"),
        ([AS_NEW | {"is_denied": None}], NONE, "2019-03-10", "not_enough", "seen_earlier"),
        ([{"statement": "The council met today."}], NONE, "2019-03-10", "not_enough", "seen_earlier"),
        ([], NONE, "2019-03-10", "not_enough", "seen_earlier"),
        ([NO], REFUTED, "2019-03-10", "refuted", "other_context"),
        ([AS_NEW], NONE, "2025-03-14", "not_enough", "unconfirmed"),
        ([AS_NEW | YES], SUPPORTED, "2025-03-14", "supported", "confirmed"),
    ],
)
def test_an_old_photo_leads_the_reason_and_refutes_only_if_it_is_passed_off(readings, by_quotes, day, finding, photo):
    page = {"page_id": "a", "source": "https://a.example/flood", "title": "Flood"}
    page["published_at"] = datetime.fromisoformat(day).replace(tzinfo=UTC)
    post = {"posted_at": POSTED_AT, "images": ["blob"]}
    found = with_photo(by_quotes, post, SAID, [page], [quote(*readings, photo="same")])
    assert (found.finding, found.photo) == (finding, photo)
    assert ("was on a.example on 2019-03-10" in found.reason[:90]) == day.startswith("2019")
