"""What Ray Data's actors do with a block of rows. Pages, pixels and vectors go through the workspace."""

import itertools
import logging
import os
import pickle
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa
import ray

from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.stage import POST_COLUMNS, Group
from xpose_ray.engine.turns import Turns
from xpose_ray.engine.worker import StageWorker
from xpose_ray.errors import XposeError
from xpose_ray.pipelines.layout import Operator
from xpose_ray.pipelines.placement import hide_others_gpus
from xpose_ray.pipelines.remote_coordinator import Heartbeat
from xpose_ray.vlm.base import EngineDiedError
from xpose_ray.workspace.outages import naming_storage_faults
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit
from xpose_ray.workspace.workspace import require_visible

# In `left_at`, in place of the stage whose turn a post waits for.
HELD_BACK = "spending cap"

logger = logging.getLogger(__name__)


class _Actor:
    def __init__(self, job: Job, operator: Operator, coordinator: Any, launched_at: float) -> None:
        hide_others_gpus()
        self._job, self._operator, self._coordinator = job, operator, coordinator
        self._name, self._ranks = uuid.uuid4().hex, itertools.count()
        job.workspace.lookup, turns = coordinator.lookup(), Turns()
        self._workers = [StageWorker(stage, job, coordinator, self._name, turns) for stage in operator.stages]
        for worker in self._workers:
            worker.stage.pool = worker.stage.pool.model_copy(update={"cpus": operator.pool.cpus})
        actor_id = ray.get_runtime_context().get_actor_id()
        starting = Timing((operator.working or operator.stages)[0].name, starting_s=time.time() - launched_at)
        coordinator.enrol(actor_id, self._name, starting)
        self._heartbeat = Heartbeat(coordinator, actor_id, self._name)
        self._loading = ThreadPoolExecutor(1).submit(self._load_ahead)

    def _load_ahead(self) -> None:
        """Where groups overlap, a model that loaded only as the first reached it would hold up all behind that one."""
        require_visible(self._job.workspace.store)
        for stage, worker in zip(self._operator.stages, self._workers, strict=True):
            if stage in self._operator.working and self._operator.groups_at_once > 1:
                with _in_stage(stage.name):
                    worker.load()

    def __del__(self) -> None:
        # Ray Data drops its actor before the worker shuts down. A call to Ray after that would crash the process.
        if heartbeat := getattr(self, "_heartbeat", None):
            heartbeat.stop()

    def _guarded(self, rows: pa.Table, group: str, work: Callable[[int], pa.Table]) -> pa.Table:
        """A failure goes to the coordinator. Raising it would have Ray end actors that are storing paid replies."""
        try:
            if self._heartbeat.job_has_failed:
                raise KeyboardInterrupt
            self._coordinator.receive(self._name, self._operator.name, group)
            self._loading.result()
            rows = work(next(self._ranks))
            self._coordinator.record(self._name, [worker.stopwatch.lap() for worker in self._workers])
            self._coordinator.hand_on(self._operator.name, group)
        except EngineDiedError as error:
            # Dying with it gets a new engine, and lets the coordinator find the unit that kills them.
            logger.error("%s", error)
            os._exit(1)
        except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001  The driver raises it.
            self._coordinator.fail(_explained(error, self._operator.name))
            # No row may go on as if it were done.
            threading.Event().wait()
        return rows

    def _do(self, worker: StageWorker, units: Sequence[Unit], rank: int) -> None:
        for _ in worker.do(units, rank):
            if self._heartbeat.job_has_failed:
                raise KeyboardInterrupt
        if ray.get_gpu_ids() and (torch := sys.modules.get("torch")) and not torch.cuda.is_available():
            _warn_once(worker.stage.name)


class PostsActor(_Actor):
    """A row is a post, with the keys of its units so far."""

    def __call__(self, rows: pa.Table) -> pa.Table:
        return self._guarded(rows, rows["post_id"][0].as_py(), lambda rank: self._through(rows, rank))

    def _through(self, rows: pa.Table, rank: int) -> pa.Table:
        group, left_at = self._group_of(rows)
        for stage, worker in zip(self._operator.stages, self._workers, strict=True):
            if not group.posts:
                break
            with _in_stage(stage.name):
                missing = worker.plan(group)
                if missing and stage in self._operator.working:
                    self._do(worker, missing, rank)
                elif missing:
                    keys, planned = {unit.key for unit in missing}, group.keys[stage.name]
                    left_at |= {post_id: stage.name for post_id, own in planned.items() if not keys.isdisjoint(own)}
                    group = group.only(set(group.about["post_id"]) - left_at.keys())
                before, group = set(group.about["post_id"]), worker.answered(group)
                left_at |= dict.fromkeys(before - set(group.about["post_id"]), HELD_BACK)
        return self._rows_of(group, left_at)

    def _group_of(self, rows: pa.Table) -> tuple[Group, dict[str, str]]:
        if "plans" not in rows.column_names:
            return Group.of(self._job.workspace, rows["post_id"].to_pylist()), {}
        group, left_at = Group(self._job.workspace, []), {}
        for row in rows.to_pylist():
            if row["left_at"]:
                left_at[row["post_id"]] = row["left_at"]
                continue
            group.posts.append({name: row[name] for name in POST_COLUMNS})
            for whole, own in zip((group.keys, group.memo), pickle.loads(row["plans"]), strict=True):
                for stage, values in own.items():
                    whole.setdefault(stage, {}).update(values)
        return group, left_at

    def _rows_of(self, group: Group, left_at: dict[str, str]) -> pa.Table:
        """A post that has left stays in its block, so that blocks keep their size."""
        rows: list[dict[str, Any]] = [{"post_id": post_id, "left_at": stage} for post_id, stage in left_at.items()]
        is_last = self._operator.stages[-1].name == self._job.stages[-1].name
        for post in group.posts:
            own = None if is_last else replace(group, posts=[]).only({post["post_id"]})
            rows.append({**post, "plans": own and pickle.dumps((own.keys, own.memo))})
        schema = self._job.workspace.schema("posts", POST_COLUMNS)
        return pa.Table.from_pylist(rows, pa.schema([*schema, ("left_at", pa.string()), ("plans", pa.binary())]))


class UnitsActor(_Actor):
    """A row is a unit that is no part of a build."""

    def __call__(self, rows: pa.Table) -> pa.Table:
        def work(rank: int) -> pa.Table:
            (worker,) = self._workers
            with _in_stage(worker.stage.name):
                self._do(worker, [pickle.loads(unit) for unit in rows["unit"].to_pylist()], rank)
            return rows.select(["key"])

        return self._guarded(rows, rows["key"][0].as_py(), work)


@contextmanager
def _in_stage(name: str) -> Iterator[None]:
    try:
        with naming_storage_faults():
            yield
    except Exception as error:
        error.add_note(name)
        raise


def _explained(error: BaseException, operator: str) -> str:
    stages = getattr(error, "__notes__", [])
    if isinstance(error, XposeError):
        return ": ".join([*stages[-1:], str(error)])
    trace = "".join(traceback.format_exception(error))
    return f"{(stages or [operator])[-1]} stopped; finished work is kept, and the same command continues it.\n{trace}"


@cache
def _warn_once(stage: str) -> None:
    logger.warning("%s runs on the CPU: torch cannot use its GPU. Check the driver.", stage)
