import threading

import pytest

from tests.pipelines.faulty import WordStage
from xpose_ray.engine.coordinator import Coordinator, Job
from xpose_ray.engine.planner import Ending
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.spending import Budget, SpendingSettings, spent_usd
from xpose_ray.engine.worker import StageWorker
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.lookup import Index
from xpose_ray.workspace.units import Outcome


@pytest.fixture
def job(workspace):
    opened = open_workspace(workspace, create=True)
    return Job(opened, [WordStage(opened, "a")], "1", RunSettings())


def test_a_unit_goes_to_one_worker_and_to_another_only_after_its_death(job):
    coordinator = Coordinator(job)
    assert coordinator.claim("first", "a", ["x", "y", "z"]) == (["x", "y", "z"], {}, [])
    coordinator.begin(["x", "y"])
    coordinator.finish("a", {"x": Ending("ok")})
    assert coordinator.claim("second", "a", ["w", "x", "y"]) == (["w"], {}, ["y"])
    coordinator.bury("first")
    assert coordinator.claim("second", "a", ["x", "y", "z"]) == ([], {"y": 1, "z": 0}, [])
    coordinator.meet("a", {"x": Ending("ok")})
    assert coordinator.close().tally == {"a": {("ok", None): 1}}


def test_a_waiting_worker_takes_over_only_what_the_dead_one_had_not_published(job, workspace):
    (stage,), coordinator = job.stages, Coordinator(job)
    job.workspace.lookup = Index(job.workspace.store)
    units = [stage.unit(word, word, word) for word in "xy"]
    assert not job.workspace.current("outcomes", keys=[units[0].key])
    coordinator.claim("dead", "a", [unit.key for unit in units])
    # Through another workspace, so that the index is not told.
    open_workspace(workspace).publish("1", "a", [(units[0], Outcome.ok())])
    threading.Timer(0.3, coordinator.bury, ["dead"]).start()
    assert sum(StageWorker(stage, job, coordinator).do(units)) == 1
    assert job.workspace.query("SELECT text FROM stored_excerpts").to_pylist() == [{"text": "y"}]
    assert coordinator.close().tally == {"a": {("ok", None): 2}}


def test_money_in_blocks_takes_few_writes_and_is_never_understated_or_over_the_cap(job, workspace):
    budget, made = Budget(job.workspace, "1", SpendingSettings(cap_usd=2), in_blocks=True), 0
    while budget.reserve("ab"[made % 2], 0.001):
        made += 1
        if made % 400 == 0:
            assert made / 1000 <= spent_usd(job.workspace) <= min(2, 1.1 * made / 1000)
    budget.refund("a", 0.5)
    budget.close()
    assert made == 2000 and len(list(workspace.glob("spending/*.parquet"))) < 80
    query = "SELECT provider, sum(calls)::INT, sum(micro_usd)::INT FROM spending GROUP BY ALL ORDER BY ALL"
    totals = [tuple(row.values()) for row in job.workspace.query(query).to_pylist()]
    assert totals == [("a", 1000, 500_000), ("b", 1000, 1_000_000)]
