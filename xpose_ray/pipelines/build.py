"""A build on Ray, which is started only if there is work to do."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from xpose_ray.config import Config, RunSettings, with_overrides
from xpose_ray.progress import Progress
from xpose_ray.sources.page_extraction import extract_outdated_pages
from xpose_ray.stages.base import Stage
from xpose_ray.stages.build import Build, BuildReport, Reembedding, Runner
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.stages.inline import InlineRunner
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.outages import naming_storage_faults
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit


class RayRunner:
    def __init__(self, settings: RunSettings, cleanup: ExitStack) -> None:
        self._settings = settings
        self._cleanup = cleanup

    def check_fit(self, stages: Sequence[Stage]) -> None:
        from xpose_ray.pipelines import cluster, runner

        self._cleanup.enter_context(cluster.ray_session(self._settings.ray_address))
        runner.check_fit(stages)

    def run(
        self,
        stage: Stage,
        batches: Sequence[Sequence[Unit]],
        run_id: str,
        feeds: EmbeddingsStage | None,
        timing: Timing | None = None,
    ) -> Iterator[int]:
        from xpose_ray.pipelines import runner

        return runner.run_stage(stage, batches, run_id, feeds, self._settings, timing)


class FewPostsRunner:
    """Starts Ray only for a stage that needs a GPU, which this process may not have and would never give back."""

    def __init__(self, on_ray: RayRunner) -> None:
        self._on_ray = on_ray

    def check_fit(self, stages: Sequence[Stage]) -> None:
        if on_gpus := [stage for stage in stages if stage.pool.gpus]:
            self._on_ray.check_fit(on_gpus)

    def run(
        self,
        stage: Stage,
        batches: Sequence[Sequence[Unit]],
        run_id: str,
        feeds: EmbeddingsStage | None,
        timing: Timing | None = None,
    ) -> Iterator[int]:
        return (self._on_ray if stage.pool.gpus else InlineRunner()).run(stage, batches, run_id, None, timing)


def runner_for(posts: int, settings: RunSettings, cleanup: ExitStack) -> Runner:
    on_ray = RayRunner(settings, cleanup)
    return FewPostsRunner(on_ray) if posts <= settings.in_process_posts else on_ray


@naming_storage_faults()
def build_evidence(workspace: Workspace, config: Config, progress: Progress) -> BuildReport:
    with workspace.writing() as run_id, ExitStack() as cleanup:
        extract_outdated_pages(workspace, run_id, config.fetch.extract_timeout_s)
        return Build(workspace, config, run_id, RayRunner(config.run, cleanup), progress).run()


@naming_storage_faults()
def embed_again(workspace: Workspace, config: Config, progress: Progress) -> BuildReport:
    config = with_overrides(config, {"embeddings.enabled": True})
    with workspace.writing() as run_id, ExitStack() as cleanup:
        return Reembedding(workspace, config, run_id, RayRunner(config.run, cleanup), progress, variant=True).run()


@naming_storage_faults()
def build_variant(workspace: Workspace, config: Config, progress: Progress) -> Workspace:
    """Builds what other settings need, and returns the workspace as those settings see it."""
    with workspace.writing() as run_id, ExitStack() as cleanup:
        build = Build(workspace, config, run_id, RayRunner(config.run, cleanup), progress, variant=True)
        build.run()
        return build.workspace
