import pytest

from tests.helpers import make_stage
from tests.pipelines.faulty import SLOW_S, FaultyStage
from tests.stand_in import TINY_CLIP
from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.engine.settings import RunSettings
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.placement import NodeGroup
from xpose_ray.pipelines.runner import run_stage
from xpose_ray.settings import Pool
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Outcome

TINY_ENCODER = {"kind": "open_clip", "clip": TINY_CLIP}


@pytest.fixture
def opened(head, workspace):
    return open_workspace(workspace, create=True)


def run(stage, tasks, feeds=None, **settings):
    """Each unit's reason, or its status if it has none."""
    units = [stage.unit(name, name, task) for name, task in tasks.items()]
    assert sum(run_stage(stage, stage.batches(units), "1", feeds, RunSettings(**settings))) == len(units)
    outcomes = stage.workspace.current("outcomes", keys=[unit.key for unit in units]).to_pylist()
    return {outcome["item_id"]: outcome["reason"] or outcome["status"] for outcome in outcomes}


def test_units_that_raise_or_kill_their_worker_are_set_aside(opened):
    ended = run(FaultyStage(opened), {"a": "fine", "b": "raise", "c": "fine", "d": "fine", "e": "kill", "f": "fine"})
    assert ended == {"a": "ok", "b": "unexpected_error", "c": "ok", "d": "ok", "e": "worker_crashed", "f": "ok"}
    assert set(opened.query("SELECT route FROM stored_excerpts")["route"].to_pylist()) == {""}, "the GPUs that it sees"


def test_a_unit_that_kills_a_small_stages_engine_is_set_aside(opened):
    ended = run(FaultyStage(opened, replicas=None), {"a": "fine", "b": "kill_engine"})
    assert ended == {"a": "ok", "b": "worker_crashed"}


@pytest.mark.parametrize("replicas", [None, 1], ids=["task", "actor"])
def test_a_stage_that_hangs_is_stopped_by_name(opened, replicas):
    with pytest.raises(SetupError, match=r"claims finished no batch in 3 s.*run\.stall_timeout_s"):
        run(FaultyStage(opened, replicas=replicas), {"a": "hang"}, stall_timeout_s=3)


def test_small_stages_share_a_process_and_report_their_time_and_their_errors(opened):
    stage, timing, processes = FaultyStage(opened, replicas=None), Timing(), []
    for name in "abc":
        assert sum(run_stage(stage, [[stage.unit(name, name, "slow")]], "1", None, RunSettings(), timing)) == 1
        processes += opened.current("excerpts", keys=[stage.unit(name, name, None).key])["page_id"].to_pylist()
    # Ray may end an idle process at any time, and so once in three.
    assert len(set(processes)) < len(processes) == 3
    assert timing.workers == 1 and SLOW_S <= timing.busy_s < 2 * SLOW_S and timing.saving_s > 0
    with pytest.raises(SetupError, match=r"^claims: The engine is dead\.$"):
        run(stage, {"d": "dead"})


def test_a_dead_engine_stops_the_job_with_its_own_message_and_frees_the_cluster(opened):
    with pytest.raises(SetupError) as kept:
        run(FaultyStage(opened), {"a": "fine", "b": "fine", "c": "fine", "d": "dead"})
    assert run(FaultyStage(opened, replicas=None, cpus=2), {"e": "fine"}, resource_timeout_s=20) == {"e": "ok"}
    assert str(kept.value) == "claims: The engine is dead."


def test_a_worker_that_cannot_see_the_workspace_stops_the_job(opened, workspace):
    (workspace / "manifest.json").unlink()
    with pytest.raises(SetupError, match="cannot see the workspace"):
        run(FaultyStage(opened, replicas=None), {"a": "fine"})


def test_an_engine_that_dies_at_start_up_stops_the_job(opened):
    with pytest.raises(SetupError, match="claims stopped"):
        run(FaultyStage(opened, dies_loading=True), {"a": "fine"}, max_batch_retries=1)


def test_pools_that_fit_together_stream_and_embed_each_text_once(opened):
    feeds = make_stage("embeddings", opened, load_config(overrides={"encoder": TINY_ENCODER}))
    opened.publish("0", "embeddings", [(*feeds.units_for([Outcome.ok(excerpts=[{"text": "d"}])]), Outcome.ok())])
    run(FaultyStage(opened), dict.fromkeys(["a1", "b1", "a2", "b2", "c1", "d1"], "fine"), feeds)
    assert opened.query("SELECT count(*) AS n FROM stored_embeddings")["n"].to_pylist() == [3]


def test_a_cluster_that_others_hold_is_waited_for_only_so_long(opened):
    from ray.util.placement_group import placement_group, remove_placement_group

    held = placement_group([{"CPU": 2}])
    assert held.wait(30)
    try:
        with pytest.raises(SetupError, match="no room for claims"):
            run(FaultyStage(opened), {"a": "fine"}, resource_timeout_s=1)
    finally:
        remove_placement_group(held)


def test_pools_take_turns_when_the_nodes_for_streaming_do_not_come(opened, monkeypatch):
    monkeypatch.setenv("XPOSE_NODES", '[{"count": 4, "cpus": 2, "gpus": 0}]')
    feeds = make_stage("embeddings", opened, load_config(overrides={"encoder": TINY_ENCODER}))
    assert run(FaultyStage(opened, cpus=2), {"a": "fine"}, feeds, resource_timeout_s=9) == {"a": "ok"}
    assert len(opened.query("FROM stored_embeddings")) == 0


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
