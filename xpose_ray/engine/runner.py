"""Takes posts through the stages in this process. `RayRunner` does it on a cluster, with the same workers and keys."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from xpose_ray.common.progress import Progress
from xpose_ray.engine.coordinator import Coordinator, Job
from xpose_ray.engine.plans import read_group
from xpose_ray.engine.process import Process
from xpose_ray.engine.scope import groups_to_plan
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.engine.tally import Summary
from xpose_ray.engine.worker import StageWorker
from xpose_ray.workspace.units import Unit


class Runner:
    def __init__(self, settings: RunSettings | None = None) -> None:
        self.settings = settings or RunSettings()
        self._checked: set[Stage] = set()

    def check_setup(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if one of them could not work. Each is checked once."""
        stages = [stage for stage in stages if stage.enabled and stage not in self._checked]
        for stage in stages:
            stage.check_setup()
        self.check_fit(stages)
        self._checked.update(stages)

    def check_fit(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if a stage could never get its resources. Here, one batch at a time always fits."""

    def run(self, job: Job, post_ids: pa.ChunkedArray, progress: Progress) -> Summary:
        with in_this_process(job) as process:
            self.take_through(process, post_ids, progress)
        return process.coordinator.summary

    def do(self, job: Job, units: Sequence[Unit], progress: Progress, title: str) -> None:
        """Does units of the job's one stage that are no part of a build."""
        with in_this_process(job) as process:
            StageWorker(job.stages[0], process).do(units, partial(progress.follow, title))

    def take_through(self, process: Process, post_ids: pa.ChunkedArray, progress: Progress) -> None:
        job = process.job

        def follow(stage: Stage, units: int, batches: Iterator[int]) -> None:
            self.before_work(stage, job, progress)
            progress.follow(stage.name, units, batches)

        for ids in groups_to_plan(post_ids, job.settings):
            posts = read_group(job.workspace, ids.to_pylist(), job.stages)
            for stage in job.stages:
                posts = StageWorker(stage, process)(posts, partial(follow, stage))
            process.committer.flush()

    def before_work(self, stage: Stage, job: Job, progress: Progress) -> None:
        self.check_setup(job.stages[job.stages.index(stage) :])
        self.update_indexes(stage, job, progress)

    def update_indexes(self, stage: Stage, job: Job, progress: Progress) -> None:
        for index in (index for index in stage.searches if index.size):
            index.update(self, job.run_id, progress)


@contextmanager
def in_this_process(job: Job) -> Iterator[Process]:
    """However the work ends, what was delivered is stored, and the money that was not spent is given back."""
    coordinator, outer = Coordinator(job), job.workspace.index
    process, job.workspace.index = Process(job, coordinator), coordinator.index
    try:
        yield process
    finally:
        try:
            process.committer.flush()
            coordinator.record(process.name, process.stopwatch.lap())
        finally:
            job.workspace.index = outer
            coordinator.close()
