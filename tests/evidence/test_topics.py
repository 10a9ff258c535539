"""The topics stage, and the description of a set that uses it."""

from datetime import UTC, datetime, timedelta

import pytest

import xpose_ray
from tests.helpers import DEMO, NO_MODELS, build_inline, count, make_stage, on_endpoint, rows, write_csv
from xpose_ray.config import load_config
from xpose_ray.datasets.description import describe, description_summary
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.importer import Importer

ANSWERS = {"Rain": "weather", "Goal": "Sport", "Odd": "gossip", "": "politics"}


@pytest.fixture
def settings(chat, workspace, tmp_path):
    chat.reply = lambda seen: {"topic": ANSWERS[seen.tagged("post")[:4]]} if seen.step == "topic" else {"ready": []}
    records = [["rain", "Rain", ""], ["goal", "Goal " * 15_000, ""], ["odd", "Odd", ""]]
    records.append(["mute", "", DEMO / "images/flood.jpg"])
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["id", "text", "image"], *records), workspace)
    return on_endpoint(chat, "claims") | NO_MODELS


def test_topics_are_off_by_default_and_turning_them_on_disturbs_nothing(settings, chat, workspace):
    assert "topics" not in build_inline(workspace, settings).stages
    assert "topics" not in {*xpose_ray.status(workspace)["stages"], *rows("plans", workspace, "stage")}
    assert "topics.enabled=true" in description_summary(describe(open_workspace(workspace)))
    bases = open_workspace(workspace).manifest.plan_digests

    report = build_inline(workspace, {"topics.enabled": True})
    assert open_workspace(workspace).manifest.plan_digests.items() > bases.items()
    assert sorted(tuple(row.values()) for row in rows("topics", workspace, "post_id", "topic", "code")) == [
        ("goal", "sport", "medtop:15000000"),
        ("mute", "politics", "medtop:11000000"),
        ("rain", "weather", "medtop:17000000"),
    ]
    assert report.stages["topics"]["failed", "vlm_wrong_shape"] == 1
    assert {len(seen.schema["properties"]["topic"]["enum"]) for seen in chat.requests} == {17}
    assert sum(len(seen.images) for seen in chat.requests) == 1
    assert max(len(seen.text) for seen in chat.requests) < 40_000
    shares = {name: part["share"] for name, part in describe(open_workspace(workspace))["topics"].items()}
    assert shares == dict.fromkeys(("politics", "sport", "weather", "unknown"), 0.25)

    build_inline(workspace, {"topics.enabled": False})
    assert xpose_ray.status(workspace)["unfinished_posts"] == 0
    assert count(build_inline(workspace, {"topics.enabled": True}), "topics", "reused") == 3
    assert len(chat.requests) == 4


def test_topics_on_an_endpoint_ask_for_no_gpu(settings, workspace):
    config = load_config(None, settings | {"claims.pool.gpus": 1})
    assert make_stage("topics", open_workspace(workspace), config).pool.gpus == 0


def test_a_description_counts_each_page_once_for_a_post_and_dates_it_by_utc_day(workspace):
    posted_at = datetime(2024, 5, 2, 1, tzinfo=UTC)
    hours = {"https://www.A.org/1": -2, "http://a.org:80/2": -0.5, "https://b.org": 22, "https://a.org?3": 23}
    pages = [{"page_id": url, "url": url, "published_at": posted_at + timedelta(hours=h)} for url, h in hours.items()]
    pages.append({"page_id": "nowhere"})
    excerpts = [{"post_id": "1", "page_id": p["page_id"], "route": r} for p in pages for r in ("text", "image")]
    excerpts.append({"post_id": "2", "page_id": "https://b.org"})
    posts = [{"post_id": "1", "posted_at": posted_at, "label": "fake\x1b", "language": "en"}, {"post_id": "2"}]
    opened = open_workspace(workspace, create=True)
    with opened.writing() as run_id:
        importer = Importer(opened, run_id)
        importer.add("posts", "all", posts=posts, pages=pages, excerpts=excerpts)
        importer.flush()

    description = describe(opened)
    counts = {
        name: {k: v["count"] for k, v in parts.items()} for name, parts in description.items() if type(parts) is dict
    }
    assert counts == {
        "classes": {"fake\x1b": 1, "unlabelled": 1},
        "languages": {"en": 1, "unknown": 1},
        "topics": {},
        "top_domains": {"a.org": 3, "b.org": 2},
        "evidence_timing": {"earlier": 1, "same_day": 2, "later": 1, "undated": 2},
    }
    summary = description_summary(description)
    assert "50.0%          3  a.org" in summary and "\x1b" not in summary
