from contextlib import ExitStack

import pytest

from benchmarks.stand_ins import import_items, post_row
from tests.pipelines.faulty import FaultyStage, WordStage
from xpose_ray import SetupError
from xpose_ray.commands.runners import RayRunner
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.engine.build import Build
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.settings import RunSettings
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.placement import NodeGroup
from xpose_ray.settings import Pool
from xpose_ray.workspace.timings import last_run


@pytest.fixture
def opened(head, workspace):
    return open_workspace(workspace, create=True)


def run(stage, tasks, **settings):
    """Each unit's reason, or its status if it has none."""
    units = [stage.unit(name, name, task) for name, task in tasks.items()]
    with ExitStack() as cleanup:
        job = Job(stage.archive, [stage], "1", RunSettings(**settings))
        RayRunner(job.settings, cleanup).do(job, units, Progress(quiet=True), stage.name)
    results = job.workspace.results([unit.key for unit in units], ())
    return {unit.item_id: results[unit.key]["reason"] or results[unit.key]["status"] for unit in units}


def build(opened, stages, texts, **settings):
    config = load_config(overrides={f"run.{name}": value for name, value in settings.items()})
    with opened.writing() as run_id, ExitStack() as cleanup:
        import_items(opened, run_id, "posts", {f"p{n}": [post_row(f"p{n}", text)] for n, text in enumerate(texts)})
        return Build(opened, lambda *_: stages, config).run(
            run_id, RayRunner(config.run, cleanup), Progress(quiet=True)
        )


def times_done(opened, stage):
    rows = opened.query(f"SELECT kind FROM stored_excerpts WHERE route = '{stage}'")
    return list(map(float, rows["kind"].to_pylist()))


def test_units_that_raise_or_kill_their_worker_are_set_aside_and_their_neighbours_are_not(opened):
    tasks = {"a": "fine", "b": "raise", "c": "fine", "d": "slow", "e": "kill_engine", "f": "fine", "g": "slow"}
    ended = run(FaultyStage(opened, is_io_bound=True), tasks)
    assert ended == dict.fromkeys("acdfg", "ok") | {"b": "unexpected_error", "e": "worker_crashed"}
    assert set(opened.query("SELECT route FROM stored_excerpts")["route"].to_pylist()) == {""}, "the GPUs that it sees"


def test_a_stage_that_hangs_is_stopped_by_name(opened):
    with pytest.raises(SetupError, match=r"claims finished no batch in 3 s.*run\.stall_timeout_s"):
        run(FaultyStage(opened), {"a": "hang"}, stall_timeout_s=3)


def test_posts_stream_from_one_pool_into_the_next_and_a_shared_unit_is_done_once(opened):
    stages = [WordStage(opened, "a", 0.5, replicas=2, cpus=0.5), WordStage(opened, "b", replicas=1, cpus=0.5)]
    report = build(opened, stages, [f"common own{number}" for number in range(24)])
    assert report.stages == {name: {("ok", None): 25} for name in "ab"}
    assert len(times_done(opened, "a")) == len(times_done(opened, "b")) == 25
    assert min(times_done(opened, "b")) < max(times_done(opened, "a"))
    first = last_run(opened)["stages"]["a"]
    assert first["units"] == 25 and first["busy_s"] * first["workers"] >= 6 and first["starting_s"] > 0


def processes_of(opened, stage):
    return set(opened.query(f"SELECT page_id FROM stored_excerpts WHERE route = '{stage}'")["page_id"].to_pylist())


def test_replicas_behind_a_pool_that_starts_slowly_all_work_and_none_restarts_for_a_wave(opened):
    stages = [WordStage(opened, "a", 0.3, replicas=1, cpus=0.25), WordStage(opened, "b", 1.5, replicas=3, cpus=0.25)]
    build(opened, stages, [f"own{number}" for number in range(48)], posts_per_wave=10)
    assert [len(processes_of(opened, name)) for name in "ab"] == [1, 3]


def test_actors_move_to_the_pool_that_is_measured_to_be_slow(opened):
    stages = [WordStage(opened, "a", cpus=0.4), WordStage(opened, "b", replicas=1, cpus=0.4)]
    stages.append(WordStage(opened, "c", 1.5, cpus=0.4))
    build(opened, stages, [f"own{number}" for number in range(120)])
    assert len(processes_of(opened, "c")) >= 3, "five actors fit, and an equal share is two"


def test_pools_run_in_phases_when_the_nodes_for_streaming_do_not_come(opened, monkeypatch):
    monkeypatch.setenv("XPOSE_NODES", '[{"count": 4, "cpus": 2, "gpus": 0}]')
    stages = [WordStage(opened, name, replicas=1, cpus=2) for name in "ab"]
    report = build(opened, stages, ["one two", "two three", "four"], resource_timeout_s=9)
    assert report.stages == {name: {("ok", None): 4} for name in "ab"}
    assert max(times_done(opened, "a")) < min(times_done(opened, "b"))
    assert len(opened.current("plans")) == 6


def test_a_dead_engine_stops_the_job_with_its_own_message_and_frees_the_cluster(opened):
    with pytest.raises(SetupError) as kept:
        run(FaultyStage(opened), {"a": "fine", "b": "fine", "c": "fine", "d": "dead"})
    assert run(FaultyStage(opened, cpus=2), {"e": "fine"}, resource_timeout_s=20) == {"e": "ok"}
    assert str(kept.value) == "claims: The engine is dead."


def test_a_worker_that_cannot_see_the_workspace_stops_the_job(opened, workspace):
    (workspace / "manifest.json").unlink()
    with pytest.raises(SetupError, match="cannot see the workspace"):
        run(FaultyStage(opened), {"a": "fine"})


def test_an_engine_that_dies_at_start_up_stops_the_job(opened):
    with pytest.raises(SetupError, match="claims stopped"):
        run(FaultyStage(opened, dies_loading=True), {"a": "fine"}, max_batch_retries=1)


def test_a_cluster_that_others_hold_is_waited_for_only_so_long(opened):
    from ray.util.placement_group import placement_group, remove_placement_group

    held = placement_group([{"CPU": 2}])
    assert held.wait(30)
    try:
        with pytest.raises(SetupError, match="no room for claims"):
            run(FaultyStage(opened), {"a": "fine"}, resource_timeout_s=1)
    finally:
        remove_placement_group(held)


def test_a_plan_that_cannot_fit_is_refused_with_the_shortfall():
    laptop = [NodeGroup(1, cpus=2, gpus=0)]
    with pytest.raises(SetupError, match=r"1 GPU each, and only 0 fit.* 2 CPU and 0 GPU.*--config cpu"):
        placement.check_fit("claims", load_config("gpu").claims.pool, laptop)
    with pytest.raises(SetupError, match=r"needs 3 actors.* only 2 fit"):
        placement.check_fit("fetch", Pool(replicas=3), laptop)
    with pytest.raises(SetupError, match="only 0 fit"):
        placement.check_fit("claims", Pool(gpus=2), [NodeGroup(8, cpus=8, gpus=1)])


def test_a_pool_is_sized_by_work_and_memory():
    workstation = [NodeGroup(1, cpus=16, gpus=0, memory_gib=16)]
    assert placement.sized(Pool(), 1000, workstation) == Pool(replicas=16)
    assert placement.sized(Pool(), 1, workstation) == Pool(replicas=1, cpus=8)
    assert placement.sized(Pool(memory_gib=4), 1000, workstation) == Pool(replicas=4, cpus=4, memory_gib=4)
