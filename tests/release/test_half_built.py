"""A build that an earlier release left unfinished is finished without paying for anything twice."""

import json
import shutil
from pathlib import Path

import pytest

import xpose_ray
from tests.helpers import assert_quotes_equal_their_spans, build_inline, rows, write_csv
from tests.release.live_services import live_services, subject

STORED = Path(__file__).parent / "half-built"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(workspace):
    return shutil.copytree(STORED / "workspace", workspace)


def test_it_opens_as_it_was_left(stored):
    assert {table: len(rows(table, stored)) for table in EXPECTED["tables"]} == EXPECTED["tables"]
    status = xpose_ray.status(stored)
    assert (status["unfinished_posts"], status["spent_usd"]) == (3, EXPECTED["spent_usd"])


@pytest.mark.slow
def test_finishing_it_repeats_no_search_download_or_request(stored, tmp_path):
    quotes = rows("excerpts", stored)
    with live_services() as live:
        settings = live.addresses | {"run.trust_stored_settings": True}
        build_inline(stored, settings)

        assert (live.search.paths, live.site.paths) == ([], [])
        asked = [subject(seen) for seen in live.chat.requests]
        assert {step for step, _, _ in asked} == {"selection", "reading"}
        # The release had no second reader, so each of the three posts is new to it.
        assert sum(step == "reading" for step, _, _ in asked) == 3
        read_before = [page for step, _, page in EXPECTED["answered"] if step == "selection"]
        read_now = [page for step, _, page in asked if step == "selection"]
        assert sorted(read_before + read_now) == EXPECTED["downloaded"]

        status = xpose_ray.status(stored)
        assert status["unfinished_posts"] == 0 and status["spent_usd"] > EXPECTED["spent_usd"]
        assert rows("failures", stored) == []
        assert sorted(rows("findings", stored, "post_id")) == ["bridge", "flood", "tram"]
        assert [quote for quote in quotes if quote not in rows("excerpts", stored)] == []
        assert_quotes_equal_their_spans(stored)

        # A new post shows that these servers would have seen a repeated search or download.
        xpose_ray.import_data("posts", write_csv(tmp_path / "new.csv", ["id", "text"], ["new", "A comet."]), stored)
        build_inline(stored, settings)
        assert live.search.searches and all("comet" in seen.query for seen in live.search.searches)
        assert len(set(live.site.paths) - {"/robots.txt", *EXPECTED["downloaded"]}) == 2 * len(live.search.searches)
