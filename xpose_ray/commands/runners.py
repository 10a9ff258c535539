"""Chooses where a command's work is done. Ray is imported and started only once there is work for it."""

from collections.abc import Sequence
from contextlib import ExitStack

import pyarrow as pa

from xpose_ray.common.progress import Progress
from xpose_ray.engine.coordinator import Job, Summary
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.scope import groups_to_plan
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.workspace.units import Unit

# No more units than this many full batches take less time here than starting an actor for them would.
SMALL_JOB_BATCHES = 2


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
        groups, first_with_work = groups_to_plan(post_ids, job.settings), None
        try:
            if self._only_for_gpus or len(groups) <= 1:
                return super().run(job, post_ids, progress)
            super().run(job, groups[0], progress)
        except _WorkForRay as work:
            first_with_work = str(work)
        self._start_ray()
        from xpose_ray.pipelines.builds import build_on_ray

        return build_on_ray(job, post_ids, first_with_work, self, progress)

    def before_work(self, stage: Stage, job: Job, progress: Progress) -> None:
        if stage.pool.gpus or not self._only_for_gpus:
            raise _WorkForRay(stage.name)
        super().before_work(stage, job, progress)

    def do(self, stage: Stage, units: Sequence[Unit], run_id: str, progress: Progress, title: str) -> None:
        is_small = not stage.pool.replicas and len(units) <= SMALL_JOB_BATCHES * stage.pool.batch_size
        if not stage.pool.gpus and (is_small or self._only_for_gpus):
            return super().do(stage, units, run_id, progress, title)
        self.check_fit([stage])
        from xpose_ray.pipelines.builds import units_on_ray

        return units_on_ray(Job(stage.workspace, [stage], run_id, self.settings), units, progress, title)

    def _start_ray(self) -> None:
        from xpose_ray.pipelines import cluster

        self._cleanup.enter_context(cluster.ray_session(self.settings.ray_address))


def runner_for(posts: int, settings: RunSettings, cleanup: ExitStack) -> Runner:
    return RayRunner(settings, cleanup, only_for_gpus=posts <= settings.in_process_posts)
