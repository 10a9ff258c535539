"""Chooses where a command's work is done. Ray is imported and started only once there is work for it."""

from collections.abc import Sequence
from contextlib import ExitStack

import pyarrow as pa

from xpose_ray.common.progress import Progress
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.runner import Runner, in_this_process
from xpose_ray.engine.scope import groups_to_plan
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.engine.tally import Summary
from xpose_ray.workspace.units import Unit

# No more units than this many full batches take less time here than starting an actor for them would.
SMALL_JOB_BATCHES = 2
# Planning this many posts here takes less time than starting Ray.
MOST_POSTS_PLANNED_HERE = 2500


class _WorkForRay(Exception):
    """Ends the planning in this process, at the stage that it names."""


class RayRunner(Runner):
    """Plans the first posts here, to learn whether Ray is needed and from which stage on."""

    def __init__(self, settings: RunSettings, cleanup: ExitStack, only_for_gpus: bool = False) -> None:
        """A stage that needs a GPU always goes to Ray: this process may have none, and would never give it back."""
        super().__init__(settings)
        self._cleanup, self._only_for_gpus = cleanup, only_for_gpus

    def check_fit(self, stages: Sequence[Stage]) -> None:
        if on_ray := [stage for stage in stages if stage.pool.gpus or not self._only_for_gpus]:
            self._start_ray()
            from xpose_ray.pipelines import placement

            nodes = placement.capacity()
            for stage in on_ray:
                placement.check_fit(stage.name, stage.pool, nodes)

    def run(self, job: Job, post_ids: pa.ChunkedArray, progress: Progress) -> Summary:
        is_few = self._only_for_gpus or len(post_ids) <= MOST_POSTS_PLANNED_HERE
        with in_this_process(job) as process:
            try:
                self.take_through(process, post_ids if is_few else groups_to_plan(post_ids, job.settings)[0], progress)
                waited_for = set()
            except _WorkForRay as work:
                waited_for = {str(work)}
        here = process.coordinator.summary
        if is_few and not waited_for:
            return here
        self._start_ray()
        from xpose_ray.pipelines.builds import build_on_ray

        there = build_on_ray(job, post_ids, waited_for, self, progress)
        return Summary(here.done + there.done, there.found)

    def before_work(self, stage: Stage, job: Job, progress: Progress) -> None:
        if stage.pool.gpus or not self._only_for_gpus:
            raise _WorkForRay(stage.name)
        super().before_work(stage, job, progress)

    def do(self, job: Job, units: Sequence[Unit], progress: Progress, title: str) -> None:
        (stage,) = job.stages
        is_small = not stage.pool.replicas and len(units) <= SMALL_JOB_BATCHES * stage.pool.batch_size
        if not stage.pool.gpus and (is_small or self._only_for_gpus):
            return super().do(job, units, progress, title)
        self.check_fit([stage])
        from xpose_ray.pipelines.builds import units_on_ray

        return units_on_ray(job, units, progress, title)

    def _start_ray(self) -> None:
        from xpose_ray.pipelines import cluster

        self._cleanup.enter_context(cluster.ray_session(self.settings.ray_address))


def runner_for(posts: int, settings: RunSettings, cleanup: ExitStack) -> Runner:
    return RayRunner(settings, cleanup, only_for_gpus=posts <= settings.in_process_posts)
