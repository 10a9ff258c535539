"""Chooses where a command's work is done. Ray is imported and started only once there is work for it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from xpose_ray.engine.runner import Batches, Runner
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.workspace.timings import Timing


class RayRunner(Runner):
    def __init__(self, settings: RunSettings, cleanup: ExitStack, only_for_gpus: bool = False) -> None:
        """A stage that needs a GPU always goes to Ray: this process may have none, and would never give it back."""
        self._settings, self._cleanup, self._only_for_gpus = settings, cleanup, only_for_gpus

    def check_fit(self, stages: Sequence[Stage]) -> None:
        if on_ray := [stage for stage in stages if stage.pool.gpus or not self._only_for_gpus]:
            from xpose_ray.pipelines import cluster, runner

            self._cleanup.enter_context(cluster.ray_session(self._settings.ray_address))
            runner.check_fit(on_ray)

    def run(
        self, stage: Stage, batches: Batches, run_id: str, feeds: Stage | None = None, timing: Timing | None = None
    ) -> Iterator[int]:
        if self._only_for_gpus and not stage.pool.gpus:
            return super().run(stage, batches, run_id, None, timing)
        from xpose_ray.pipelines import runner

        return runner.run_stage(stage, batches, run_id, None if self._only_for_gpus else feeds, self._settings, timing)


def runner_for(posts: int, settings: RunSettings, cleanup: ExitStack) -> Runner:
    return RayRunner(settings, cleanup, only_for_gpus=posts <= settings.in_process_posts)
