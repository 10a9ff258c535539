"""`build`, its dry run, and `embed`."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from xpose_ray.commands import runners
from xpose_ray.common.model_pins import ModelPins, StoredPins
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.labelled_set import require_posts
from xpose_ray.engine.build import Build, BuildReport, OneStageBuild
from xpose_ray.engine.dry_run import Estimate, estimate
from xpose_ray.engine.scope import post_ids_of
from xpose_ray.engine.stage import Stage
from xpose_ray.evidence.context import Context
from xpose_ray.library.outdated import mark_built
from xpose_ray.sources.credibility_lists import excluded_sources
from xpose_ray.sources.page_extraction import extract_outdated_pages
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.outages import naming_storage_faults


@naming_storage_faults()
def build_evidence(workspace: Workspace, config: Config, progress: Progress) -> BuildReport:
    with workspace.writing() as run_id, ExitStack() as cleanup:
        extract_outdated_pages(workspace, run_id, config.fetch.extract_timeout_s)
        report = plan_build(workspace, config).run(run_id, runners.RayRunner(config.run, cleanup), progress)
        mark_built(workspace, run_id)
        return report


@naming_storage_faults()
def embed_again(workspace: Workspace, config: Config, progress: Progress) -> BuildReport:
    with workspace.writing() as run_id, ExitStack() as cleanup:
        build = plan_embedding(workspace, with_overrides(config, {"embeddings.enabled": True}))
        return build.run(run_id, runners.RayRunner(config.run, cleanup), progress, "Embedding")


@naming_storage_faults()
def build_variant(workspace: Workspace, config: Config, progress: Progress) -> Workspace:
    """Builds what other settings need, and returns the workspace as those settings see it."""
    with workspace.writing() as run_id, ExitStack() as cleanup:
        build = plan_build(workspace, config, variant=True)
        build.run(run_id, runners.RayRunner(config.run, cleanup), progress)
        return build.workspace


def estimate_build(workspace: Workspace, config: Config) -> Estimate:
    stages = stages_for(config, workspace, StoredPins(workspace.manifest.revisions))
    return estimate(workspace, stages, config, post_ids_of(workspace))


def plan_build(
    workspace: Workspace,
    config: Config,
    variant: bool = False,
    only: Sequence[str] | None = None,
    defers_vectors: bool = False,
) -> Build:
    require_posts(workspace)
    stages = partial(stages_for, config, in_a_hurry=only is not None, defers_vectors=defers_vectors)
    return Build(workspace, stages, config, variant, only)


def plan_embedding(workspace: Workspace, config: Config) -> Build:
    require_posts(workspace)
    return OneStageBuild(workspace, lambda view, pins: [Context(view, config, pins).stage("embeddings")], config, True)


def stages_for(
    config: Config, workspace: Workspace, pins: ModelPins, in_a_hurry: bool = False, defers_vectors: bool = False
) -> list[Stage]:
    excluded, config = excluded_sources(workspace, config.credibility), without_idle_stages(workspace, config)
    return Context(workspace, config, pins, excluded, in_a_hurry, defers_vectors).stages_of_build()


def without_idle_stages(workspace: Workspace, config: Config) -> Config:
    """When every post came with its excerpts, the VLMs need not be fetched, or even be accessible."""
    if workspace.has_post("evidence_imported IS NOT true"):
        return config
    idle = ["image_text", "claims", "search", "fetch", "captions"]
    idle += ["excerpts"] if config.credibility.enabled else []
    return with_overrides(config, {f"{stage}.enabled": False for stage in idle})
