"""Groups, the index and the shortcut for finished posts change how long a build takes, and nothing else."""

import shutil
from collections import Counter

import pytest

import xpose_ray
from benchmarks.stand_ins import import_items, invent_workspace, post_row
from tests.engine.stand_in_stages import StandInTower, StandInVlm, stand_in_build, stand_in_settings
from tests.helpers import article, count, rows, table_files
from xpose_ray import SetupError
from xpose_ray.commands.display import status_summary
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.engine import scope
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.tally import tally
from xpose_ray.engine.worker import StageWorker
from xpose_ray.errors import ItemError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.web.extract import page_row
from xpose_ray.workspace import parts

pytestmark = pytest.mark.slow

POSTS = 20
ALL = {f"p{number}" for number in range(POSTS)}


def build(location, overrides=None, embed=False):
    workspace = open_workspace(location)
    config = load_config(None, overrides or {}, workspace.manifest.settings)
    with workspace.writing() as run_id:
        return stand_in_build(workspace, config, embed).run(run_id, Runner(), Progress(quiet=True))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return stand_in_settings(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def built_once(tmp_path_factory, settings):
    location = tmp_path_factory.mktemp("built") / "workspace"
    invent_workspace(location, POSTS)
    return location, build(location, settings)


@pytest.fixture
def built(built_once, workspace):
    return shutil.copytree(built_once[0], workspace)


@pytest.fixture
def planned(monkeypatch):
    """The ids of the posts that are planned."""
    seen, plan = set(), StageWorker.__call__

    def spy(self, posts, *how):
        seen.update(post["post_id"] for post in posts)
        return plan(self, posts, *how)

    monkeypatch.setattr(StageWorker, "__call__", spy)
    return seen


def add(location, table, items):
    workspace = open_workspace(location)
    with workspace.writing() as run_id:
        import_items(workspace, run_id, table, items)


def test_groups_give_the_same_rows(built_once, workspace, settings, monkeypatch):
    invent_workspace(workspace, POSTS)
    monkeypatch.setattr(scope, "POSTS_PER_GROUP", 6)
    monkeypatch.setattr(parts, "MERGE_FROM_PARTS", 2)
    report = build(workspace, settings)
    assert report.stages == built_once[1].stages == tally(open_workspace(workspace), report.run_id)
    for table, column in {"hits": "url", "pages": "text", "excerpts": "text", "embeddings": "vector"}.items():
        here, there = ([*map(str, rows(table, each, "key", column))] for each in (workspace, built_once[0]))
        assert sorted(here) == sorted(there) != []
    repeated = "SELECT key FROM stored_outcomes GROUP BY key HAVING count(*) > 1"
    assert not open_workspace(workspace).query(repeated)


def test_a_rerun_plans_no_post_and_reports_what_a_full_one_does(built, planned):
    before, report = table_files(built), build(built)
    assert (planned, table_files(built)) == (set(), before)
    assert report.stages == build(built, {"run.retry_failed": True}).stages
    assert (planned, table_files(built)) == (ALL, before)


def test_only_new_and_edited_posts_are_planned(built, planned):
    add(built, "posts", {"new": [post_row("new", "A new post")], "p3": [post_row("p3", "An edited post")]})
    report = build(built)
    assert planned == {"new", "p3"}
    assert (count(report, "claims", "ok"), count(report, "claims", "reused")) == (2, POSTS - 1)
    assert xpose_ray.status(built)["unfinished_posts"] == 0
    planned.clear()
    assert count(build(built), "claims", "reused") == POSTS + 1
    assert not planned


@pytest.mark.parametrize("table", ["pages", "saved_pages", "recorded_hits"])
def test_any_other_import_reaches_the_posts_that_were_settled(built, table):
    url, text = "https://news1.example/1", "The harbour of Port Quillon reopened on Monday, after a week of storms."
    row = {
        "pages": {**page_row(url, "Harbour", text, "full"), "imported_from": "later"},
        "saved_pages": {"url": url, "html": open_workspace(built).put_html(article("Harbour", text))},
        "recorded_hits": {"post_id": "p1", "route": "text", "rank": 1, "url": f"{url}/b", "snippet": text},
    }[table]
    add(built, table, {"later": [row]})
    build(built)
    assert any(text in quote["text"] for quote in rows("excerpts", built) if quote["post_id"] == "p1")


def test_a_retryable_failure_is_tried_again_until_it_passes(built, planned, monkeypatch):
    add(built, "posts", {"new": [post_row("new", "A new post")]})
    with monkeypatch.context() as broken:
        broken.setattr(StandInVlm, "generate", lambda _, asked: [ItemError("busy", retryable=True) for _ in asked])
        assert [count(build(built), "claims", "failed") for _ in range(2)] == [1, 1]
    assert count(build(built), "claims", "ok") == 1
    assert planned == {"new"}
    planned.clear()
    build(built)
    assert not planned


def test_a_build_that_broke_off_or_lost_its_outcomes_is_finished_by_the_next(built, monkeypatch):
    def dead(*_):
        raise SetupError("The engine is dead.")

    add(built, "posts", {"new": [post_row("new", "A new post")]})
    with monkeypatch.context() as broken, pytest.raises(SetupError):
        broken.setattr(StandInTower, "embed_texts", dead)
        build(built)
    assert count(build(built), "embeddings", "ok") == 1
    max((built / "outcomes").glob("0*.parquet")).unlink()
    assert count(build(built), "embeddings", "ok") == 1


def test_another_encoder_is_settled_by_itself_and_unsettles_no_build(built, built_once, planned):
    other, vectors = {"encoder.text.prefix": "new "}, count(built_once[1], "embeddings", "ok")
    assert count(build(built, other, embed=True), "embeddings", "ok") == vectors
    planned.clear()
    assert build(built, other, embed=True).stages == {"embeddings": Counter({("reused", None): vectors})}
    build(built)
    assert not planned


def test_status_names_the_last_runs_bottleneck_and_an_older_workspace_has_none(built):
    workspace = open_workspace(built)
    assert xpose_ray.status(built)["last_run"]["stages"]["claims"]["units"] == POSTS
    idle = {"units": 50, "workers": 2, "planning_s": 1, "starting_s": 2, "busy_s": 0, "saving_s": 0, "waiting_s": 0}
    with workspace.writing() as run_id:
        waves = [{**idle, "stage": "fetch", "busy_s": 3}, {**idle, "stage": "excerpts", "busy_s": 5}]
        workspace.append(run_id, "timings", [*waves, waves[0]])
    status = xpose_ray.status(built)
    assert status["last_run"]["bottleneck"] == {"stage": "fetch", "share": 0.6, "mostly": "busy"}
    assert status["last_run"]["stages"]["fetch"]["units_per_s"] == pytest.approx(100 / 12, abs=0.001)
    assert "Bottleneck: fetch, with 60% of 20 s." in status_summary(status)
    shutil.rmtree(built / "timings")
    assert "Bottleneck" not in status_summary(xpose_ray.status(built))
