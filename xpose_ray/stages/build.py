"""A build: waves of posts through the stages, doing only the units that have no outcome yet."""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa

from xpose_ray.config import Config
from xpose_ray.evidence.spending import spent_usd
from xpose_ray.models import ModelPins
from xpose_ray.progress import Progress
from xpose_ray.stages.base import Stage, Wave
from xpose_ray.stages.calls import CallsStage
from xpose_ray.stages.captions import CaptionsStage
from xpose_ray.stages.claims import ClaimsStage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.stages.excerpts import ExcerptsStage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.fetch import FetchStage
from xpose_ray.stages.preflight import check_providers
from xpose_ray.stages.scope import posts_with_content, without_idle_stages
from xpose_ray.stages.search import SearchStage
from xpose_ray.stages.snippets import SnippetsStage
from xpose_ray.stages.summaries import SummariesStage
from xpose_ray.stages.topics import TopicsStage
from xpose_ray.stages.visual_evidence import VisualEvidenceStage
from xpose_ray.stages.visual_search import VisualSearchStage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.status import Tally, tally
from xpose_ray.workspace.units import Outcome, Row, Unit

POST_COLUMNS = ("post_id", "text", "images", "image_sources", "image_hashes", "content_id", "evidence_imported")


class Runner(Protocol):
    """Where the units are done."""

    def check_fit(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if a stage could never get its resources."""

    def run(
        self, stage: Stage, batches: Sequence[Sequence[Unit]], run_id: str, feeds: EmbeddingsStage | None
    ) -> Iterator[int]:
        """Does and publishes the batches, yielding each one's size. It may embed new excerpts with `feeds` as well."""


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
    missing = dict(units)
    for outcome in workspace.current("outcomes", ["key", "status", "retryable", "run_id"], keys=units).to_pylist():
        worth_retrying = outcome["status"] == "failed" and (outcome["retryable"] or retry_failed)
        if not worth_retrying or outcome["run_id"] == run_id:
            del missing[outcome["key"]]
    return list(missing.values())


def _skip_reason(stage: Stage, post: Row) -> str | None:
    if post["evidence_imported"] and not (stage.enabled and stage.serves_imported_evidence):
        return "evidence_imported"
    return None if stage.enabled else "turned_off"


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
        self._held_back: set[str] = set()
        self._bases: dict[str, str] = {}
        self._stages = self._make_stages(config)
        self._embeddings = next(stage for stage in self._stages if isinstance(stage, EmbeddingsStage))
        built = workspace.manifest.bases
        self.changed_stages = {name for name, basis in self._bases.items() if built.get(name) != basis}
        """Those that the last build did otherwise, or did not have."""
        if only is not None and self._bases == built:
            self.post_ids = pa.chunked_array([only], pa.string())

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
        workspace, size = self.workspace, self._config.run.posts_per_wave
        post_ids = self.post_ids
        self._progress.plan(
            f"{self.title} for {len(post_ids):,} posts in {workspace.location}",
            {stage.name: stage.summary if stage.enabled else "off" for stage in self._stages},
        )
        if any(isinstance(stage, CallsStage) and stage.enabled for stage in self._stages):
            check_providers(workspace, self._config)
        self._adopt_settings()
        for start in range(0, len(post_ids), size):
            if len(post_ids) > size:
                self._progress.note(f"Posts {start + 1:,} to {min(start + size, len(post_ids)):,}")
            posts = workspace.current("posts", POST_COLUMNS, {"post_id": post_ids[start : start + size].to_pylist()})
            wave = Wave(workspace, posts.to_pylist())
            for stage in self._stages:
                self._run_stage(stage, wave)
                if isinstance(stage, CallsStage):
                    self._leave_unanswered_posts(stage, wave)
        seconds, counts = time.monotonic() - started, tally(workspace, self._run_id)
        stages = {stage.name: counts[stage.name] for stage in self._stages}
        return BuildReport(self._run_id, len(post_ids), seconds, stages, len(self._held_back), spent_usd(workspace))

    def _leave_unanswered_posts(self, stage: CallsStage, wave: Wave) -> None:
        """A post goes no further with only some of its searches, which would pass for all that there is to find."""
        plan = wave.plans[stage.name]
        held_back = {unit.key for unit in self._missing({unit.key: unit for us in plan.values() for unit in us})}
        self._held_back = (self._held_back - {unit.key for us in plan.values() for unit in us}) | held_back
        wave.posts = [post for post in wave.posts if held_back.isdisjoint(u.key for u in plan[post["post_id"]])]

    def _adopt_settings(self) -> None:
        """New settings change which rows are current, so they are kept only once they are known to be workable."""
        manifest = self._stored.manifest
        self._check([stage for stage in self._stages if stage.name in self.changed_stages])
        self._stored.update_manifest(
            towers=manifest.towers | {recipe: tower.describe() for recipe, tower in self._embeddings.towers.items()},
            revisions=self._pins.revisions,
            credibility_lists=manifest.credibility_lists | self._excluded.blobs,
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

    def _run_stage(self, stage: Stage, wave: Wave) -> None:
        skipped = {post["post_id"]: reason for post in wave.posts if (reason := _skip_reason(stage, post))}
        posts = [post for post in wave.posts if post["post_id"] not in skipped]
        plan = stage.plan(replace(wave, posts=posts)) if posts else {}
        plan |= {post_id: [stage.skip(post_id, reason)] for post_id, reason in skipped.items()}
        wave.plans[stage.name] = plan
        missing = self._missing({unit.key: unit for units in plan.values() for unit in units})
        self._publish_plan(stage, wave, {unit.key for unit in missing})
        known = [(unit, unit.task) for unit in missing if isinstance(unit.task, Outcome)]
        self.workspace.publish(self._run_id, stage.name, known)
        if work := stage.affordable([unit for unit in missing if not isinstance(unit.task, Outcome)]):
            self._check(self._stages[self._stages.index(stage) :])
            feeds = self._embeddings if isinstance(stage, ExcerptsStage) and self._embeddings.embeds_quotes else None
            self._progress.follow(
                stage.name, len(work), self.runner.run(stage, stage.batches(work), self._run_id, feeds)
            )
            self.workspace.compact()

    def _publish_plan(self, stage: Stage, wave: Wave, missing: set[str]) -> None:
        """Where this stage's rows are about to change, the last plan is withdrawn: the post is no longer done."""
        plan, last = wave.plans[stage.name], self._stages[-1].name
        where = {"post_id": list(plan), "stage": [stage.name, last]}
        found = self.workspace.current("plans", ["post_id", "stage", "units"], where).to_pylist()
        stored = {(row["post_id"], row["stage"]): row["units"] for row in found}
        rows = []
        for post in wave.posts:
            post_id = post["post_id"]
            keys = list(dict.fromkeys(unit.key for unit in plan[post_id]))
            owner = {"post_id": post_id, "content_id": post["content_id"]}
            if changed := stored.get((post_id, stage.name)) != keys:
                rows.append({**owner, "stage": stage.name, "basis": self._bases[stage.name], "units": keys})
            if stage.name != last and (post_id, last) in stored and (changed or not missing.isdisjoint(keys)):
                rows.append({**owner, "stage": last, "basis": self._bases[last], "units": None})
        self.workspace.publish_plans(self._run_id, rows)

    def _missing(self, units: dict[str, Unit]) -> list[Unit]:
        return missing_units(self.workspace, units, self._run_id, self._config.run.retry_failed)


class Reembedding(Build):
    """The embeddings stage alone, on the evidence as it stands. Make it with `variant=True`."""

    title = "Embedding"

    def _make_stages(self, config: Config) -> list[Stage]:
        built, stage = self.workspace.manifest.bases, EmbeddingsStage(self.workspace, config, self._pins)
        self._bases = {**built, stage.name: digest("again", built, stage.recipe, stage.basis())}
        return [stage]
