"""A build on Ray. Posts stream through every stage at once, or in as few *phases* as the cluster has room for.

Only where there are several phases are posts cut into *waves*, each of which goes through all of them.
"""

import pickle
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from ray.util.metrics import Counter, Gauge

from xpose_ray.common.progress import Counts, Pace, Progress
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.scope import slices
from xpose_ray.engine.stage import Stage
from xpose_ray.engine.tally import Summary
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.actors import HELD_BACK
from xpose_ray.pipelines.layout import Operator, lay_out
from xpose_ray.pipelines.remote_coordinator import coordinating_on_ray
from xpose_ray.pipelines.streaming import stream
from xpose_ray.workspace.units import Unit

# The share of `run.resource_timeout_s` for which a build waits for other jobs, before it settles for phases.
WAIT_TO_STREAM = 1 / 3
# Small parts are merged this often, unless that would take more than a twentieth of the time.
MERGE_EVERY_S, MERGE_SHARE = 120, 1 / 20


class BuildMetrics:
    """One coordinator's counts as Ray metrics, for Prometheus. The gauges end at 0, since the driver may live on."""

    def __init__(self) -> None:
        self._posts = Counter("xpose_build_posts", "Posts that have been through every stage.")
        self._units = Counter("xpose_build_units", "Units of work that are done.", ("stage",))
        self._open = Gauge("xpose_build_open_units", "Units of work that are begun and not done.", ("stage",))
        self._rate = Gauge("xpose_build_units_per_second", "The mean rate since the stage's first unit.", ("stage",))
        self._done, self._paces = defaultdict[str, int](int), defaultdict[str, Pace](Pace)

    def __enter__(self) -> "BuildMetrics":
        return self

    def __exit__(self, *_: object) -> None:
        for stage in self._done:
            self._open.set(0, {"stage": stage})
            self._rate.set(0, {"stage": stage})

    def record(self, counts: Counts, new_posts: int = 0) -> None:
        now = time.monotonic()
        if new_posts:
            self._posts.inc(new_posts)
        for stage, (done, found) in counts.items():
            tags, pace = {"stage": stage}, self._paces[stage]
            if new_units := done - self._done[stage]:
                self._units.inc(new_units, tags)
            self._done[stage] = done
            pace.observe(now, done)
            self._open.set(found - done, tags)
            self._rate.set(pace.per_second(now) or 0, tags)


def build_on_ray(
    job: Job, post_ids: pa.ChunkedArray, waited_for: set[str], runner: Runner, progress: Progress
) -> Summary:
    # A killed run leaves many small parts, which the index would have to open one by one.
    job.workspace.compact()
    with coordinating_on_ray(job) as coordinator, BuildMetrics() as metrics:
        _Phases(job, coordinator, runner, progress, metrics).run(post_ids, waited_for)
        return coordinator.close()


def units_on_ray(job: Job, units: Sequence[Unit], progress: Progress, title: str) -> None:
    (stage,) = job.stages
    ordered = [unit for batch in stage.batches(units) for unit in batch]
    rows = pa.table({"key": [unit.key for unit in ordered], "unit": list(map(pickle.dumps, ordered))})
    operators = _with_room(job, job.stages, len(rows))
    with (
        coordinating_on_ray(job) as coordinator,
        progress.watching(title, len(rows)) as show,
        BuildMetrics() as metrics,
    ):
        for _, state in stream(rows, operators, job, coordinator):
            show(state.counts.get(stage.name, (0, 0))[0], {})
            metrics.record(state.counts)
        coordinator.close()


class _Phases:
    def __init__(self, job: Job, coordinator: Any, runner: Runner, progress: Progress, metrics: BuildMetrics) -> None:
        self._job, self._coordinator, self._runner, self._progress = job, coordinator, runner, progress
        self._metrics, self._merge_at = metrics, time.monotonic() + MERGE_EVERY_S

    def run(self, post_ids: pa.ChunkedArray, waited_for: set[str]) -> None:
        """With nothing `waited_for`, the first phase only plans, and so finds out where the work begins."""
        job = self._job
        while len(post_ids):
            wanted = self._wanted(waited_for)
            self._runner.check_setup(wanted)
            operators = _with_room(job, wanted, len(post_ids))
            working = [stage for operator in operators for stage in operator.working]
            if later := wanted[len(working) :]:
                if len(waves := slices(post_ids, job.settings.posts_per_wave)) > 1:
                    for number, wave in enumerate(waves, 1):
                        self._progress.note(f"Wave {number} of {len(waves)}")
                        self.run(wave, waited_for)
                    return
                self._progress.note(f"The stages run in phases on this cluster. {later[0].name} waits for the next.")
            for stage in working:
                self._runner.update_indexes(stage, job, self._progress)
            left = self._phase(post_ids, operators)
            post_ids = post_ids.filter(pc.is_in(post_ids, left["post_id"]))
            waited_for = set(left["left_at"].unique().to_pylist())

    def _wanted(self, waited_for: set[str]) -> list[Stage]:
        """From the first stage that a post waits for. A GPU is taken for a later one only if work is likely."""
        stages = [stage for stage in self._job.stages if stage.enabled and stage.has_work_to_do]
        first = next((number for number, stage in enumerate(stages) if stage.name in waited_for), len(stages))
        return [s for s in stages[first:] if not self._job.is_revisit or s.name in waited_for or not s.pool.gpus]

    def _phase(self, post_ids: pa.ChunkedArray, operators: Sequence[Operator]) -> pa.Table:
        """The posts that wait for another, and the stage at which each has left."""
        left, through = [pa.table(dict.fromkeys(("post_id", "left_at"), pa.array([], pa.string())))], 0
        with self._progress.watching("posts", len(post_ids)) as show:
            for blocks, state in stream(pa.table({"post_id": post_ids}), operators, self._job, self._coordinator):
                have_left = [block for block in blocks if block["left_at"].null_count < len(block)]
                left += (block.filter(pc.not_equal(block["left_at"], HELD_BACK)) for block in have_left)
                show(through := through + sum(map(len, blocks)), state.counts)
                self._metrics.record(state.counts, sum(block["left_at"].null_count for block in blocks))
                self._merge_if_due()
        return pa.concat_tables(left)

    def _merge_if_due(self) -> None:
        if (started := time.monotonic()) > self._merge_at:
            self._job.workspace.compact()
            self._coordinator.index.refresh()
            self._merge_at = time.monotonic() + max(MERGE_EVERY_S, (time.monotonic() - started) / MERGE_SHARE)


def _with_room(job: Job, wanted: Sequence[Stage], rows: int) -> list[Operator]:
    """The operators of the next phase, once the cluster could start an actor for each."""
    nodes, timeout_s = placement.capacity(), job.settings.resource_timeout_s
    operators = lay_out(job.stages, wanted, rows, nodes)
    # A GPU node can take many minutes to boot and pull its image, and would stop again during another stage's phase.
    patience = 1 if any(group.autoscaled for group in nodes) else WAIT_TO_STREAM
    if len(operators) > 1 and placement.room_comes([each.pool for each in operators], patience * timeout_s):
        return operators
    (first,) = lay_out(job.stages, operators[0].working, rows, nodes)
    placement.wait_for_room(first.name, [first.pool], timeout_s)
    return [first]
