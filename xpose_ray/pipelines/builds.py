"""A build on Ray. Posts stream through every stage at once, or in as few turns as the cluster has room for.

A *wave* is as many posts as go through all of the turns together, so that a model loads once for them all.
"""

import math
import pickle
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.common.progress import Progress
from xpose_ray.engine.coordinator import Job, Summary
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.scope import slices
from xpose_ray.engine.stage import Stage
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.actors import HELD_BACK, PostsActor, UnitsActor
from xpose_ray.pipelines.layout import Operator, lay_out
from xpose_ray.pipelines.remote_coordinator import coordinating_on_ray
from xpose_ray.pipelines.streaming import stream
from xpose_ray.workspace.units import Unit

# The share of `run.resource_timeout_s` for which a build waits to stream, before it settles for taking turns.
WAIT_TO_STREAM = 1 / 3
# Small parts are merged this often, unless that would take more than a twentieth of the time.
MERGE_EVERY_S, MERGE_SHARE = 120, 1 / 20


def build_on_ray(
    job: Job, post_ids: pa.ChunkedArray, first_with_work: str | None, runner: Runner, progress: Progress
) -> Summary:
    waves = slices(post_ids, job.settings.posts_per_wave)
    smallest_group = min(stage.pool.batch_size for stage in job.stages if stage.enabled or stage is job.stages[-1])
    with coordinating_on_ray(job, math.ceil(len(post_ids) / smallest_group)) as coordinator:
        turns, searched = _Turns(job, coordinator, runner, progress), _libraries(job)
        for number, wave in enumerate(waves):
            if number:
                progress.note(f"Wave {number + 1} of {len(waves)}")
                job.workspace.compact()
                coordinator.lookup().refresh()
            turns.run(wave, {first_with_work} if first_with_work else set())
        grown = {name for name, state in _libraries(job).items() if state != searched[name]}
        if grown:
            progress.note("The build has added to the library, so its posts are looked up there again.")
            for wave in waves:
                turns.run(wave, grown, expects_later_work=False)
        return replace(coordinator.close(), planned_twice=bool(grown))


def units_on_ray(job: Job, units: Sequence[Unit], progress: Progress, title: str) -> None:
    (stage,) = job.stages
    ordered = [unit for batch in stage.batches(units) for unit in batch]
    rows = pa.table({"key": [unit.key for unit in ordered], "unit": list(map(pickle.dumps, ordered))})
    operators = _with_room(job, job.stages, len(rows))
    with coordinating_on_ray(job, 1) as coordinator, progress.watching(title, len(rows)) as show:
        for _, state in stream(rows, UnitsActor, operators, job, coordinator):
            show(state.counts.get(stage.name, (0, 0))[0], {})
        coordinator.close()


class _Turns:
    def __init__(self, job: Job, coordinator: Any, runner: Runner, progress: Progress) -> None:
        self._job, self._coordinator, self._runner, self._progress = job, coordinator, runner, progress
        self._merge_at = time.monotonic() + MERGE_EVERY_S

    def run(self, post_ids: pa.ChunkedArray, waited_for: set[str], expects_later_work: bool = True) -> None:
        """With nothing `waited_for`, the first turn only plans, and so finds out where the work begins."""
        while len(post_ids):
            wanted = self._wanted(waited_for, expects_later_work)
            self._runner.check_setup(wanted)
            operators = _with_room(self._job, wanted, len(post_ids))
            self._prepare(operators)
            if later := wanted[sum(len(operator.working) for operator in operators) :]:
                self._progress.note(f"The stages take turns on this cluster. {later[0].name} waits for the next.")
            left = self._turn(post_ids, operators)
            post_ids = post_ids.filter(pc.is_in(post_ids, left["post_id"]))
            waited_for = set(left["left_at"].unique().to_pylist())

    def _wanted(self, waited_for: set[str], expects_later_work: bool) -> list[Stage]:
        """From the first stage that a post waits for. A GPU is taken for a later one only if work is likely."""
        stages = [stage for stage in self._job.stages if stage.enabled and stage.has_work_to_do]
        first = next((number for number, stage in enumerate(stages) if stage.name in waited_for), len(stages))
        return [s for s in stages[first:] if expects_later_work or s.name in waited_for or not s.pool.gpus]

    def _prepare(self, operators: Sequence[Operator]) -> None:
        for stage in (stage for operator in operators for stage in operator.working):
            stage.prepare(self._runner, self._job.run_id, self._progress)

    def _turn(self, post_ids: pa.ChunkedArray, operators: Sequence[Operator]) -> pa.Table:
        """The posts that wait for another, and the stage at which each has left."""
        left, through = [pa.table(dict.fromkeys(("post_id", "left_at"), pa.array([], pa.string())))], 0
        with self._progress.watching("posts", len(post_ids)) as show:
            for block, state in stream(
                pa.table({"post_id": post_ids}), PostsActor, operators, self._job, self._coordinator
            ):
                if block is not None:
                    through += len(block)
                    waiting = block.select(["post_id", "left_at"]).filter(pc.field("left_at") != HELD_BACK)
                    left += [waiting] * bool(len(waiting))
                show(through, state.counts)
                self._merge_if_due()
        return pa.concat_tables(left)

    def _merge_if_due(self) -> None:
        if (started := time.monotonic()) > self._merge_at:
            # Batches name the parts that hold their pages, so those are merged only between waves.
            self._job.workspace.compact(but=["pages"])
            self._merge_at = time.monotonic() + max(MERGE_EVERY_S, (time.monotonic() - started) / MERGE_SHARE)


def _with_room(job: Job, wanted: Sequence[Stage], rows: int) -> list[Operator]:
    """The operators of the next turn, once the cluster could start an actor for each."""
    nodes, timeout_s = placement.capacity(), job.settings.resource_timeout_s
    operators = lay_out(job.stages, wanted, rows, nodes)
    if len(operators) > 1 and placement.room_comes([each.pool for each in operators], WAIT_TO_STREAM * timeout_s):
        return operators
    (first,) = lay_out(job.stages, operators[0].working, rows, nodes)
    placement.wait_for_room(first.name, [first.pool], timeout_s)
    return [first]


def _libraries(job: Job) -> dict[str, object]:
    for stage in job.stages:
        stage.refresh()
    return {stage.name: stage.library_state() for stage in job.stages}
