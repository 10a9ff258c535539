import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.pipelines.faulty import WordStage
from xpose_ray.engine.blocks import with_columns
from xpose_ray.engine.coordinator import Coordinator, Job
from xpose_ray.engine.plans import STORED_PLANS
from xpose_ray.engine.process import Process
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.spending import Budget, SpendingSettings, spent_usd
from xpose_ray.engine.tally import Ending
from xpose_ray.engine.worker import StageWorker
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.vlm.meter import Meter
from xpose_ray.workspace.units import Outcome, Unit

UNBUILT = {"evidence_imported": False, STORED_PLANS: []}


@pytest.fixture
def job(workspace):
    opened = open_workspace(workspace, create=True)
    return Job(opened, [WordStage(opened, "a")], "1", RunSettings())


def acquire(coordinator, worker, keys):
    answer = coordinator.acquire(worker, "a", list(keys), dict.fromkeys(keys, True), ["excerpts"])
    return answer.own, sorted(answer.busy), answer.stored


def test_a_unit_goes_to_one_worker_and_to_another_only_after_its_death(job):
    coordinator = Coordinator(job)
    assert acquire(coordinator, "first", "xyz") == ({"x": 0, "y": 0, "z": 0}, [], [])
    commit = job.workspace.commit("1", [("a", Unit("x", "a", "x"), Outcome.ok())])
    coordinator.finish("first", {("a", Ending("ok")): ["x"]}, commit)
    assert acquire(coordinator, "second", "wxy") == ({"w": 0}, ["y"], ["x"])
    coordinator.bury("first")
    assert acquire(coordinator, "second", "xyz") == ({"y": 1, "z": 1}, [], ["x"])
    coordinator.begin(["y"])
    coordinator.bury("second")
    assert acquire(coordinator, "third", "yz") == ({"y": 2, "z": 1}, [], []), "only what it had begun is blamed again"
    assert coordinator.close().tally == {"a": {("ok", None): 1}}


def test_no_outcome_is_seen_before_its_rows(job):
    """The commit is on disk, and the index has not been told or has listed only one of its tables."""
    coordinator, unit = Coordinator(job), Unit("x", "a", "x")
    acquire(coordinator, "first", "x")
    commit = job.workspace.commit("1", [("a", unit, Outcome.ok(excerpts=[{"text": "A quote."}]))])
    coordinator.index.refresh()
    assert acquire(coordinator, "second", "x") == ({}, ["x"], [])
    coordinator.finish("first", {("a", Ending("ok")): ["x"]}, commit)
    places = coordinator.acquire("second", "a", ["x"], {"x": True}, ["excerpts"]).places
    assert job.workspace.results(["x"], ["excerpts"], places)["x"]["rows"]["excerpts"][0]["text"] == "A quote."


def test_a_waiting_worker_takes_over_only_what_the_dead_one_had_not_committed(job):
    (stage,), coordinator = job.stages, Coordinator(job)
    units = [stage.unit(word, word, word) for word in "xy"]
    acquire(coordinator, "dead", [unit.key for unit in units])
    job.workspace.publish("1", "a", [(units[0], Outcome.ok())])
    threading.Timer(0.3, coordinator.bury, ["dead"]).start()
    StageWorker(stage, Process(job, coordinator)).do(units)
    assert job.workspace.query("SELECT text FROM stored_excerpts").to_pylist() == [{"text": "y"}]
    assert coordinator.close().tally == {"a": {("ok", None): 2}}


def test_a_group_that_waits_for_a_slot_keeps_no_unit_from_an_idle_worker(job):
    (stage,), coordinator = job.stages, Coordinator(job)
    job.workspace.update_manifest(plan_digests={"a": "basis"})
    busy, idle = Process(job, coordinator, "busy"), Process(job, coordinator, "idle")
    posts = [with_columns([{"post_id": n, "content_id": n, "text": "shared", **UNBUILT}], [stage]) for n in "ab"]
    with ThreadPoolExecutor(2) as threads, busy.slots.take("computes", 0):
        queued = threads.submit(StageWorker(stage, busy), posts[0], rank=1)
        time.sleep(0.3)
        assert threads.submit(StageWorker(stage, idle), posts[1]).result(timeout=10)
    assert queued.result()
    busy.committer.flush()
    assert coordinator.close().tally == {"a": {("ok", None): 1}}


def test_a_worker_that_dies_between_its_commit_and_its_release_keeps_no_money(job, monkeypatch):
    monkeypatch.setattr(WordStage, "make_shared", lambda _, shared: shared.money(SpendingSettings(cap_usd=1)))
    coordinator = Coordinator(job)
    meters = {key: Meter(coordinator.messenger(job.stages[0]), "model", key) for key in "xy"}
    acquire(coordinator, "dead", "x")
    assert asyncio.run(meters["x"].hold(800_000))
    coordinator.finish("dead", {("a", Ending("ok")): ["x"]}, {})
    coordinator.bury("dead")
    assert asyncio.run(asyncio.wait_for(meters["y"].hold(800_000), 5))


def test_nothing_more_is_done_while_a_commit_is_stuck(job, monkeypatch):
    monkeypatch.setattr("xpose_ray.engine.process.COMMIT_EVERY_S", 0.05)
    stage, store_is_back, done = WordStage(job.workspace, "a", 0.05, batch_size=1), threading.Event(), []
    job, commit, process = replace(job, stages=[stage]), job.workspace.commit, WordStage.process
    monkeypatch.setattr(job.workspace, "commit", lambda *given: store_is_back.wait() and commit(*given))
    monkeypatch.setattr(WordStage, "process", lambda *given: done.append(store_is_back.is_set()) or process(*given))
    threading.Timer(1.5, store_is_back.set).start()
    StageWorker(stage, Process(job, Coordinator(job))).do([stage.unit(word, word, word) for word in "abcdefghijkl"])
    assert done.count(False) <= 6 < len(done)


def test_money_that_is_held_binds_others_and_is_not_on_record(job):
    budget = Budget(job.workspace, "1", SpendingSettings(cap_usd=1), in_blocks=True)
    assert (budget.hold("first", 0.8), budget.hold("second", 0.8), spent_usd(job.workspace)) == (True, None, 0)
    assert not budget.reserve("model", 0.3) and budget.reserve("model", 0.3, "first")
    assert 0.3 <= spent_usd(job.workspace) <= 0.33
    budget.release("first")
    assert (budget.hold("second", 0.8), budget.hold("second", 0.7)) == (False, True)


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
