"""What Ray Data's actors do with a block. A row is a post with its evidence, or a unit outside any build."""

import itertools
import logging
import os
import pickle
import sys
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import pyarrow as pa
import ray

from xpose_ray.engine.blocks import block_schema, columns_read, with_columns
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.plans import STORED_PLANS, read_group
from xpose_ray.engine.process import Process
from xpose_ray.engine.worker import StageWorker, quietly
from xpose_ray.errors import SetupError, XposeError
from xpose_ray.pipelines.layout import Operator
from xpose_ray.pipelines.placement import hide_others_gpus
from xpose_ray.pipelines.remote_coordinator import OCCUPIED, Life, stop_job
from xpose_ray.vlm.base import EngineDiedError
from xpose_ray.workspace.outages import naming_storage_faults
from xpose_ray.workspace.schemas import TEXT, TEXTS
from xpose_ray.workspace.workspace import require_visible

# In `left_at`, in place of the stage whose phase a post waits for.
HELD_BACK = "spending cap"

logger = logging.getLogger(__name__)


class Actor:
    def __init__(self, job: Job, operator: Operator, coordinator: Any, launched_at: float) -> None:
        hide_others_gpus()
        self._job, self._operator, self._coordinator = job, operator, coordinator
        self._process, self._ranks = Process(job, coordinator, uuid.uuid4().hex), itertools.count()
        job.workspace.index = coordinator.index
        self._workers = {stage: StageWorker(stage, self._process) for stage in operator.stages}
        for worker in self._workers.values():
            worker.stage.pool = worker.stage.pool.model_copy(update={"cpus": operator.pool.cpus})
        starting_s = time.time() - max(launched_at, psutil.Process().create_time())
        with self._stopping_the_job(operator.name):
            life = Life.of_this_actor(self._process.name, operator.name)
            coordinator.enrol(life, {((operator.working or operator.stages)[0].name, "starting_s"): starting_s})
            require_visible(job.workspace.store)
        # Ray Data gives an actor no block until it is made, so none waits here while another actor could take it.
        for stage in (stage for stage in operator.working if stage.is_io_bound or stage.pool.gpus):
            with self._stopping_the_job(stage.name):
                self._workers[stage].load()
        if ray.get_gpu_ids() and (torch := sys.modules.get("torch")) and not torch.cuda.is_available():
            logger.warning("%s runs on the CPU: torch cannot use its GPU. Check the driver.", operator.name)

    def __call__(self, block: pa.Table) -> pa.Table:
        process, do = self._process, self._do_units if "unit" in block.column_names else self._do_posts
        with process.stopwatch.timing(self._operator.name, OCCUPIED):
            result = do(block, next(self._ranks))
            with self._stopping_the_job(self._operator.name):
                process.committer.flush()
        self._coordinator.hand_on(process.name, process.stopwatch.lap(), len(block))
        return result

    def _do_units(self, block: pa.Table, rank: int) -> pa.Table:
        (worker,) = self._workers.values()
        with self._stopping_the_job(worker.stage.name):
            worker.do(list(map(pickle.loads, block["unit"].to_pylist())), quietly, rank)
        return block.select(["key"])

    def _do_posts(self, block: pa.Table, rank: int) -> pa.Table:
        job, rows = self._job, block.to_pylist()
        left_at = {row["post_id"]: row["left_at"] for row in rows if row.get("left_at")}
        with self._stopping_the_job(self._operator.stages[0].name):
            if STORED_PLANS in block.column_names:
                posts = with_columns((row for row in rows if not row["left_at"]), job.stages)
            else:
                posts = read_group(job.workspace, [row["post_id"] for row in rows], job.stages)
        for stage, worker in self._workers.items():
            may_work, before = stage in self._operator.working, {post["post_id"] for post in posts}
            with self._stopping_the_job(stage.name):
                posts = worker(posts, quietly if may_work else None, rank)
            left_at |= dict.fromkeys(
                before - {post["post_id"] for post in posts}, HELD_BACK if may_work else stage.name
            )
        # A post that has left stays in its block, so that blocks keep their size.
        left = [{"post_id": post_id, "left_at": stage} for post_id, stage in left_at.items()]
        return pa.Table.from_pylist([*posts, *left], self._schema())

    def _schema(self) -> pa.Schema:
        """Only what later stages read goes on."""
        stages = self._job.stages
        if not (later := stages[stages.index(self._operator.stages[-1]) + 1 :]):
            return pa.schema({"post_id": TEXT, "left_at": TEXT})
        carried = block_schema(columns_read(later), stages, self._job.workspace.tables)
        return pa.schema([*carried, ("left_at", TEXT), (STORED_PLANS, TEXTS)])

    @contextmanager
    def _stopping_the_job(self, stage: str) -> Iterator[None]:
        """Ray Data ends every actor once one raises, so first the replies that are paid for get to be stored."""
        try:
            with naming_storage_faults():
                yield
        except Exception as error:
            with suppress(XposeError, OSError):
                self._process.committer.flush()
            if isinstance(error, EngineDiedError):
                # Dying with it gets a new engine, and lets the coordinator find the unit that kills them.
                logger.error("%s", error)
                os._exit(1)
            stop_job(self._coordinator, message := _explained(error, stage))
            raise SetupError(message) from error


def _explained(error: Exception, stage: str) -> str:
    if isinstance(error, XposeError):
        return str(error) if str(error).startswith(stage) else f"{stage}: {error}"
    trace = "".join(traceback.format_exception(error))
    return f"{stage} stopped; finished work is kept, and the same command continues it.\n{trace}"
