"""Takes posts through the stages in this process. `RayRunner` does it on a cluster, with the same workers and keys."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from xpose_ray.common.progress import Progress
from xpose_ray.engine.coordinator import Coordinator, Job, Summary
from xpose_ray.engine.scope import groups_to_plan, lookup_for
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Group, Stage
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
        groups, searched = groups_to_plan(post_ids, job.settings), set[tuple[str, str]]()
        with job.workspace.looking_up(lookup_for(job.workspace, len(groups))), coordinating(job) as coordinator:
            for ids in groups:
                group = Group.of(job.workspace, ids.to_pylist())
                for stage in job.stages:
                    stage.refresh()
                    searched.add((stage.name, repr(stage.library_state())))
                    group = self._through(stage, group, job, coordinator, progress)
        if len(searched) > len(job.stages):
            return replace(self.run(job, post_ids, progress), planned_twice=True)
        return coordinator.summary

    def do(self, stage: Stage, units: Sequence[Unit], run_id: str, progress: Progress, title: str) -> None:
        """Does units that are no part of a build."""
        job = Job(stage.workspace, [stage], run_id, self.settings)
        with coordinating(job) as coordinator:
            progress.follow(title, len(units), StageWorker(stage, job, coordinator).do(units))

    def before_work(self, stage: Stage, job: Job, progress: Progress) -> None:
        self.check_setup(job.stages[job.stages.index(stage) :])
        stage.prepare(self, job.run_id, progress)

    def _through(self, stage: Stage, group: Group, job: Job, coordinator: Coordinator, progress: Progress) -> Group:
        worker = StageWorker(stage, job, coordinator)
        if missing := worker.plan(group):
            self.before_work(stage, job, progress)
            progress.follow(stage.name, len(missing), worker.do(missing))
            job.workspace.compact()
        coordinator.record("driver", [worker.stopwatch.lap()])
        return worker.answered(group)


@contextmanager
def coordinating(job: Job) -> Iterator[Coordinator]:
    """However the work ends, the money that it did not spend is given back."""
    coordinator = Coordinator(job)
    try:
        yield coordinator
    finally:
        coordinator.close()
