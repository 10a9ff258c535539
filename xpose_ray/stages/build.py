"""A build: waves of posts through the stages, doing only the units that have no outcome yet.

A stage's workers get a whole wave's batches. The driver plans them one group of posts at a time, and keeps the groups
and batches on its disk.
"""

import copy
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Protocol

from xpose_ray.collector import collector_paused
from xpose_ray.config import Config
from xpose_ray.evidence.spending import spent_usd
from xpose_ray.models import ModelPins
from xpose_ray.progress import Progress
from xpose_ray.stages import base
from xpose_ray.stages.base import Stage, Wave
from xpose_ray.stages.calls import CallsStage
from xpose_ray.stages.captions import CaptionsStage
from xpose_ray.stages.claims import ClaimsStage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.stages.excerpts import ExcerptsStage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.fetch import FetchStage
from xpose_ray.stages.planner import Planner, standing_outcomes
from xpose_ray.stages.preflight import check_providers
from xpose_ray.stages.scope import in_groups, posts_with_content, without_idle_stages
from xpose_ray.stages.search import SearchStage
from xpose_ray.stages.settled import Unsettled, settle, unsettled
from xpose_ray.stages.snippets import SnippetsStage
from xpose_ray.stages.summaries import SummariesStage
from xpose_ray.stages.topics import TopicsStage
from xpose_ray.stages.visual_evidence import VisualEvidenceStage
from xpose_ray.stages.visual_search import VisualSearchStage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.lookup import Index, Scan
from xpose_ray.workspace.scratch import Ids, Spool
from xpose_ray.workspace.status import Tally, tally
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit

POST_COLUMNS = ("post_id", "text", "images", "image_sources", "image_hashes", "content_id", "evidence_imported")


class Runner(Protocol):
    """Where the units are done."""

    def check_fit(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if a stage could never get its resources."""

    def run(
        self,
        stage: Stage,
        batches: Sequence[Sequence[Unit]],
        run_id: str,
        feeds: EmbeddingsStage | None,
        timing: Timing | None = None,
    ) -> Iterator[int]:
        """Does and publishes the batches, yielding each one's size. It may embed new excerpts with `feeds` as well.

        It fills in the workers' side of `timing`.
        """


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


def missing_units(workspace: Workspace, units: Mapping[str, Unit], run_id: str, retry_failed: bool) -> list[Unit]:
    """Those with no outcome, or with an earlier run's failure that is worth another try."""
    standing = standing_outcomes(workspace, units, run_id, retry_failed)
    return [unit for key, unit in units.items() if key not in standing]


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
        self._checked: set[str] = set()
        self._timings: list[Timing] = []
        self._has_worked = False
        self._bases: dict[str, str] = {}
        self._stages = self._make_stages(config)
        self._embeddings = next(stage for stage in self._stages if isinstance(stage, EmbeddingsStage))
        built = workspace.manifest.bases
        self.changed_stages = {name for name, basis in self._bases.items() if built.get(name) != basis}
        """Those that the last build did otherwise, or did not have."""
        self._covers_every_post = only is None or self._bases != built
        if not self._covers_every_post:
            self.post_ids = Ids([only or ()])

    def _make_stages(self, config: Config) -> list[Stage]:
        workspace, pins, excluded = self.workspace, self._pins, self._excluded
        stages: list[Stage] = [
            ClaimsStage(workspace, config.claims, pins),
            *([CallsStage(workspace, config)] if config.live_providers() else []),
            SearchStage(workspace, config.search),
            FetchStage(workspace, config.fetch, excluded),
            SnippetsStage(workspace, excluded),
            ExcerptsStage(workspace, config.excerpts, pins, excluded),
            *([CaptionsStage(workspace, config, excluded)] if config.captions.enabled else []),
            *(
                [VisualSearchStage(workspace, config), VisualEvidenceStage(workspace, config, excluded)]
                if config.visual_evidence.enabled
                else []
            ),
            *([SummariesStage(workspace, config, pins)] if config.data.evidence == "summaries" else []),
            EmbeddingsStage(workspace, config, pins),
        ]
        if config.topics.enabled:  # Last, so that turning it on or off changes no other stage's basis.
            stages.append(TopicsStage(workspace, config.claims, pins))
        basis = ""
        for stage in stages:
            basis = self._bases[stage.name] = digest(basis, stage.enabled, stage.recipe, stage.basis())
        return stages

    def run(self) -> BuildReport:
        started = time.monotonic()
        workspace, names = self.workspace, [stage.name for stage in self._stages]
        self._progress.plan(
            f"{self.title} for {len(self.post_ids):,} posts in {workspace.location}",
            {stage.name: stage.summary if stage.enabled else "off" for stage in self._stages},
        )
        settings = digest(self._bases, self._config.to_remember())
        may_skip_posts = self._covers_every_post and not self._config.run.retry_failed
        left = (may_skip_posts and unsettled(workspace, settings, self._bases)) or Unsettled(self.post_ids)
        if left.post_ids and any(isinstance(stage, CallsStage) and stage.enabled for stage in self._stages):
            check_providers(workspace, self._config)
        self._adopt_settings()
        planner = Planner(workspace, self._run_id, self._bases, names[-1], self._config.run.retry_failed)
        self._run_waves(left.post_ids, planner)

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

    def _run_waves(self, post_ids: Ids, planner: Planner) -> None:
        size, rest = self._config.run.posts_per_wave, iter(post_ids)
        group_size = min(base.POSTS_PER_GROUP, size)
        self._lookup = (Index if len(post_ids) > group_size else Scan)(self.workspace.store)
        for start in range(0, len(post_ids), size):
            if len(post_ids) > size:
                self._progress.note(f"Posts {start + 1:,} to {min(start + size, len(post_ids)):,}")
            groups: Iterable[Wave] = (
                Wave(self.workspace, self.workspace.current("posts", POST_COLUMNS, about={"post_id": ids}).to_pylist())
                for ids in in_groups(islice(rest, size), group_size)
            )
            for stage in self._stages:
                groups = self._run_stage(stage, groups, planner)
        if self._has_worked:
            self._record_timings()

    def _adopt_settings(self) -> None:
        """New settings change which rows are current, so they are kept only once they are known to be workable."""
        manifest = self._stored.manifest
        self._check([stage for stage in self._stages if stage.name in self.changed_stages])
        self._stored.update_manifest(
            towers=manifest.towers | {recipe: tower.describe() for recipe, tower in self._embeddings.towers.items()},
            revisions=self._pins.revisions,
            credibility_lists=manifest.credibility_lists | self._excluded.store_lists(self._stored),
        )
        recipes = {stage.name: stage.recipe for stage in self._stages}
        current = {"settings": self._config.to_remember(), "recipes": recipes, "bases": self._bases}
        self.workspace.manifest = self._stored.manifest.model_copy(update=current)
        if self.workspace is self._stored:
            self._stored.update_manifest()

    def _check(self, stages: Sequence[Stage]) -> None:
        stages = [stage for stage in stages if stage.enabled and stage.name not in self._checked]
        for stage in stages:
            stage.check_setup()
        if stages:
            self.runner.check_fit(stages)
        self._checked.update(stage.name for stage in stages)

    def _run_stage(self, stage: Stage, groups: Iterable[Wave], planner: Planner) -> Iterator[Wave]:
        """Returns the groups with this stage's plans, to be read while the next one is planned."""
        started, timing = time.monotonic(), Timing(stage.name)
        planned: Spool[tuple[Any, ...]] = Spool()
        missing_keys: Spool[list[str]] = Spool()
        batches: Spool[Sequence[Unit]] = Spool()
        is_allowed = stage.allowance()
        with self.workspace.looking_up(self._lookup):
            for wave in groups:
                with collector_paused():
                    missing = planner.plan(stage, wave)
                    work = list(filter(is_allowed, missing))
                    timing.units += len(work)
                    batches.extend(stage.batches(work) if work else ())
                    missing_keys.extend([[unit.key for unit in missing]])
                    planned.extend([(wave.posts, wave.keys, wave.calls, wave.found)])
        if batches:
            paused = time.monotonic()
            self._check(self._stages[self._stages.index(stage) :])
            feeds = self._embeddings if isinstance(stage, ExcerptsStage) and self._embeddings.embeds_quotes else None
            self._progress.follow(
                stage.name, timing.units, self.runner.run(stage, batches, self._run_id, feeds, timing)
            )
            started += time.monotonic() - paused
        # Not between planning and running, since batches name the parts that hold their pages.
        if batches or len(planned) > 1:
            self.workspace.compact()
        with self.workspace.looking_up(self._lookup):
            for keys in missing_keys:
                planner.count_done(stage, keys)
        timing.planning_s = time.monotonic() - started
        self._timings.append(timing)
        if batches:
            self._record_timings()
        return self._going_on(stage, planned, planner)

    def _going_on(self, stage: Stage, planned: Spool[tuple[Any, ...]], planner: Planner) -> Iterator[Wave]:
        for group in planned:
            wave = Wave(self.workspace, *group)
            if isinstance(stage, CallsStage) and planner.without_outcome:
                planner.leave_unanswered_posts(stage, wave)
            yield wave

    def _record_timings(self) -> None:
        """From the first stage that has work on, so that a build with nothing to do writes nothing."""
        if self._timings:
            self.workspace.append(self._run_id, "timings", list(map(asdict, self._timings)))
        self._timings, self._has_worked = [], True


class Reembedding(Build):
    """The embeddings stage alone, on the evidence as it stands. Make it with `variant=True`."""

    title = "Embedding"

    def _make_stages(self, config: Config) -> list[Stage]:
        built, stage = self.workspace.manifest.bases, EmbeddingsStage(self.workspace, config, self._pins)
        self._bases = {**built, stage.name: digest("again", built, stage.recipe, stage.basis())}
        return [stage]
