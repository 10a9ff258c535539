"""A build: which posts it covers, the settings that it leaves in the workspace, and its report."""

import copy
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xpose_ray.config import Config
from xpose_ray.evidence.search.presigned_copies import delete_leftover_copies
from xpose_ray.evidence.spending import spent_usd
from xpose_ray.models import ModelPins
from xpose_ray.plurals import counted
from xpose_ray.progress import Progress
from xpose_ray.stages.base import Stage
from xpose_ray.stages.calls import CallsStage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.order import embeddings_among, stages_in_order
from xpose_ray.stages.planner import Planner
from xpose_ray.stages.preflight import check_providers
from xpose_ray.stages.runner import Runner
from xpose_ray.stages.scope import posts_with_content, without_idle_stages
from xpose_ray.stages.settled import Unsettled, settle, unsettled
from xpose_ray.stages.waves import Waves
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.scratch import Ids
from xpose_ray.workspace.status import Tally, tally


@dataclass(frozen=True)
class BuildReport:
    run_id: str
    posts: int
    seconds: float
    stages: Tally
    """Per stage, the number of units for each (status, reason); `reused` ones were done by an earlier run."""
    calls_held_back: int = 0
    """Calls that the spending cap did not allow. Their posts are unfinished until a build with a higher cap."""
    spent_usd: float = 0
    """By this workspace, over all of its runs."""


class Build:
    """A `variant` adds rows beside the workspace's own, which stay current. `self.workspace` sees the new ones.

    With `only`, the other posts are left alone, unless these settings would leave them unbuilt.
    """

    title = "Building evidence"

    def __init__(
        self,
        workspace: Workspace,
        config: Config,
        run_id: str,
        runner: Runner,
        progress: Progress,
        variant: bool = False,
        only: Sequence[str] | None = None,
    ) -> None:
        self._stored = workspace
        self.workspace = workspace = copy.copy(workspace) if variant else workspace
        self._config = config
        self.post_ids = posts_with_content(workspace)
        config = without_idle_stages(workspace, config)
        self._run_id = run_id
        self.runner = runner
        self._progress = progress
        self._pins = ModelPins(workspace.manifest.revisions)
        self._excluded = ExcludedSources(workspace, config.credibility)
        self._stages = self._make_stages(config)
        self._bases = self._make_bases()
        built = workspace.manifest.bases
        self.changed_stages = {name for name, basis in self._bases.items() if built.get(name) != basis}
        """Those that the last build did otherwise, or did not have."""
        self._covers_every_post = only is None or self._bases != built
        if not self._covers_every_post:
            self.post_ids = Ids([only or ()])

    def _make_stages(self, config: Config) -> list[Stage]:
        return stages_in_order(self.workspace, config, self._pins, self._excluded)

    def _make_bases(self) -> dict[str, str]:
        """Each stage's digests those before it."""
        bases, basis = {}, ""
        for stage in self._stages:
            basis = bases[stage.name] = digest(basis, stage.enabled, stage.recipe, stage.basis())
        return bases

    def run(self) -> BuildReport:
        started = time.monotonic()
        workspace, names = self.workspace, [stage.name for stage in self._stages]
        self._progress.plan(
            f"{self.title} for {counted(len(self.post_ids), 'post')} in {workspace.location}",
            {stage.name: stage.summary if stage.enabled else "off" for stage in self._stages},
        )
        settings = digest(self._bases, self._config.to_remember())
        may_skip_posts = self._covers_every_post and not self._config.run.retry_failed
        left = (may_skip_posts and unsettled(workspace, settings, self._bases)) or Unsettled(self.post_ids)
        if left.post_ids and any(isinstance(stage, CallsStage) and stage.enabled for stage in self._stages):
            check_providers(workspace, self._config)
        planner = Planner(workspace, self._run_id, self._bases, names[-1], self._config.run.retry_failed)
        waves = Waves(workspace, self._stages, self._run_id, planner, self.runner, self._progress)
        # New settings change which rows are current, so they are kept only once they are known to be workable.
        waves.check_setup([stage for stage in self._stages if stage.name in self.changed_stages])
        self._adopt_settings()
        delete_leftover_copies(self._config.search.presign, workspace.store)
        waves.run(left.post_ids, self._config.run)

        planned_all = self._covers_every_post and len(left.post_ids) == len(self.post_ids)
        is_complete = self._covers_every_post and not planner.without_outcome
        counts = left.tally or (planner.tally if planned_all else tally(workspace, self._run_id))
        stages = {name: counts.get(name, Counter()) for name in names}
        if is_complete and not left.tally:
            self._stored.update_manifest(settled=settle(workspace, settings, self._run_id, stages, planner.has_retries))
        seconds = time.monotonic() - started
        return BuildReport(
            self._run_id, len(self.post_ids), seconds, stages, planner.without_outcome, spent_usd(workspace)
        )

    def _adopt_settings(self) -> None:
        manifest, towers = self._stored.manifest, embeddings_among(self._stages).towers
        self._stored.update_manifest(
            towers=manifest.towers | {recipe: tower.describe() for recipe, tower in towers.items()},
            revisions=self._pins.revisions,
            credibility_lists=manifest.credibility_lists | self._excluded.store_lists(self._stored),
        )
        recipes = {stage.name: stage.recipe for stage in self._stages}
        current = {"settings": self._config.to_remember(), "recipes": recipes, "bases": self._bases}
        self.workspace.manifest = self._stored.manifest.model_copy(update=current)
        if self.workspace is self._stored:
            self._stored.update_manifest()


class Reembedding(Build):
    """The embeddings stage alone, on the evidence as it stands. Make it with `variant=True`."""

    title = "Embedding"

    def _make_stages(self, config: Config) -> list[Stage]:
        return [EmbeddingsStage(self.workspace, config, self._pins)]

    def _make_bases(self) -> dict[str, str]:
        built, (stage,) = self.workspace.manifest.bases, self._stages
        return {**built, stage.name: digest("again", built, stage.recipe, stage.basis())}
