from datetime import UTC, datetime

import pytest

from xpose_ray.reviewing.choices import Choices
from xpose_ray.reviewing.passages import CONTEXT_CHARS, in_context
from xpose_ray.reviewing.sources import source_name, web_link
from xpose_ray.reviewing.timeline import timeline
from xpose_ray.workspace.manifest import Manifest

VERITE = Manifest(classes=["miscaptioned", "true", "out-of-context"], misleading=["miscaptioned", "out-of-context"])


@pytest.mark.parametrize("filler", ["😀 word " * 200, "雾岚" * 600])
def test_spans_count_code_points_and_long_gaps_are_cut(filler):
    page = f"{filler}First.{filler}Second. Third.{filler}"
    spans = [{"start": page.index(s), "end": page.index(s) + len(s)} for s in ("First.", "Second.", "Third.")]
    pieces = in_context("First. Second. Third.", spans, page)
    assert [piece.text for piece in pieces if piece.quoted] == ["First.", "Second.", "Third."]
    before, between, space, after = (piece.text for piece in pieces if not piece.quoted)
    assert (before[0], between.count("…"), space, after[-1]) == ("…", 1, " ", "…")
    assert CONTEXT_CHARS < len(between) <= 2 * CONTEXT_CHARS + 3


def test_a_page_that_does_not_hold_the_quote_gives_no_context():
    assert in_context("Quoted.", [{"start": 0, "end": 7}], "Another page.") == [("Quoted.", True)]


@pytest.mark.parametrize(
    "source",
    ["javascript:alert(1)", "data:text/html,x", "//a.example", " https://a.example", "https://", "http://a\\@b", None],
)
def test_only_web_addresses_are_links(source):
    assert web_link(source) is None


def test_a_source_is_named_by_its_real_site_or_its_file():
    assert source_name("HTTPS://herald.example@www.hеrald.example/x") == "xn--hrald-zwe.example"
    assert source_name("/home/someone/pages/dam.html") == "dam.html"


def test_a_timeline_has_one_stop_a_day():
    old, morning, noon = (datetime(*time, tzinfo=UTC) for time in [(2019, 1, 1), (2025, 3, 14, 8), (2025, 3, 14, 12)])
    stops = timeline(noon, [morning, None, old, noon])
    assert [(stop.numbers, stop.side, stop.is_post, stop.gap) for stop in stops] == [
        ([3], "before", False, ""),
        ([1, 4], "same", True, "6 years"),
    ]
    assert [stop.side for stop in timeline(None, [old])] == [None]
    assert timeline(noon, [None]) == []


@pytest.mark.parametrize(
    ("manifest", "verdict", "offered", "agreeing", "overruling"),
    [
        (VERITE, "miscaptioned", ["true", "miscaptioned", "out-of-context"], "miscaptioned", None),
        (VERITE, "unsure", ["true", "miscaptioned", "out-of-context"], None, None),
        (VERITE, "misleading", ["not misleading", "misleading"], "misleading", "not misleading"),
        (Manifest(), "a class from elsewhere", ["not misleading", "misleading"], "misleading", "not misleading"),
        (Manifest(classes=["fake"], misleading=["fake"]), "unsure", ["not misleading", "misleading"], None, None),
    ],
)
def test_what_agreeing_and_overruling_mean(manifest, verdict, offered, agreeing, overruling):
    choices, row = Choices(manifest, {verdict}), {"verdict": verdict, "probability": 0.7}
    assert (choices.classes, choices.agreeing(row), choices.overruling(row)) == (offered, agreeing, overruling)
