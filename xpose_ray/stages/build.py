"""A build: waves of posts through the stages, doing only the units that have no outcome yet."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from xpose_ray.config import Config
from xpose_ray.errors import SetupError
from xpose_ray.models import ModelPins
from xpose_ray.progress import Progress
from xpose_ray.stages.base import Plan, Stage, Wave
from xpose_ray.stages.calls import CallsStage
from xpose_ray.stages.claims import ClaimsStage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.stages.excerpts import ExcerptsStage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.fetch import FetchStage
from xpose_ray.stages.preflight import check_providers
from xpose_ray.stages.search import SearchStage
from xpose_ray.stages.snippets import SnippetsStage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.status import Tally, tally
from xpose_ray.workspace.units import Outcome, Unit

POST_COLUMNS = ("post_id", "text", "images", "image_sources", "content_id")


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


class Build:
    def __init__(self, workspace: Workspace, config: Config, run_id: str, runner: Runner, progress: Progress) -> None:
        self._workspace = workspace
        self._config = config
        self._run_id = run_id
        self._runner = runner
        self._progress = progress
        self._pins = pins = ModelPins(workspace.manifest.revisions)
        self._excluded = excluded = ExcludedSources(workspace, config.credibility)
        self._embeddings = EmbeddingsStage(workspace, config.embeddings, config.encoder, pins)
        self._stages: list[Stage] = [
            ClaimsStage(workspace, config.claims, pins),
            *([CallsStage(workspace, config.search, config.spending)] if config.search.live_providers() else []),
            SearchStage(workspace, config.search),
            FetchStage(workspace, config.fetch, excluded),
            SnippetsStage(workspace, excluded),
            ExcerptsStage(workspace, config.excerpts, pins, excluded),
            self._embeddings,
        ]
        self._checked: set[str] = set()
        self._held_back: set[str] = set()
        self._bases: dict[str, str] = {}
        basis = ""
        for stage in self._stages:
            basis = self._bases[stage.name] = digest(basis, stage.enabled, stage.recipe, stage.basis())

    def run(self) -> BuildReport:
        started = time.monotonic()
        workspace, size = self._workspace, self._config.run.posts_per_wave
        post_ids = workspace.current("posts", ["post_id"])["post_id"]
        if not len(post_ids):
            raise SetupError(f"{workspace.location} has no posts. Add some with `xpose import posts FILE`.")
        self._progress.plan(
            f"Building evidence for {len(post_ids):,} posts in {workspace.location}",
            {stage.name: stage.summary if stage.enabled else "off" for stage in self._stages},
        )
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
        seconds, stages = time.monotonic() - started, tally(workspace, self._run_id)
        return BuildReport(self._run_id, len(post_ids), seconds, stages, calls_held_back=len(self._held_back))

    def _leave_unanswered_posts(self, stage: CallsStage, wave: Wave) -> None:
        """A post goes no further with only some of its searches, which would pass for all that there is to find."""
        plan = wave.plans[stage.name]
        held_back = {unit.key for unit in self._missing({unit.key: unit for us in plan.values() for unit in us})}
        self._held_back = (self._held_back - {unit.key for us in plan.values() for unit in us}) | held_back
        wave.posts = [post for post in wave.posts if held_back.isdisjoint(u.key for u in plan[post["post_id"]])]

    def _adopt_settings(self) -> None:
        """New settings change which rows are current, so they are kept only once they are known to be workable."""
        manifest = self._workspace.manifest
        self._check([stage for stage in self._stages if manifest.bases.get(stage.name) != self._bases[stage.name]])
        self._workspace.update_manifest(
            settings=self._config.to_remember(),
            recipes={stage.name: stage.recipe for stage in self._stages},
            bases=self._bases,
            towers=manifest.towers | {recipe: tower.describe() for recipe, tower in self._embeddings.towers.items()},
            revisions=self._pins.revisions,
            credibility_lists=manifest.credibility_lists | self._excluded.blobs,
        )

    def _check(self, stages: Sequence[Stage]) -> None:
        stages = [stage for stage in stages if stage.enabled and stage.name not in self._checked]
        for stage in stages:
            stage.check_setup()
        if stages:
            self._runner.check_fit(stages)
        self._checked.update(stage.name for stage in stages)

    def _run_stage(self, stage: Stage, wave: Wave) -> None:
        if stage.enabled:
            plan = stage.plan(wave)
        else:
            plan = {post["post_id"]: [stage.skip(post["post_id"], "turned_off")] for post in wave.posts}
        wave.plans[stage.name] = plan
        self._publish_plan(stage, wave, plan)
        missing = self._missing({unit.key: unit for units in plan.values() for unit in units})
        known = [(unit, unit.task) for unit in missing if isinstance(unit.task, Outcome)]
        self._workspace.publish(self._run_id, stage.name, known)
        work = [unit for unit in missing if not isinstance(unit.task, Outcome)]
        if work := stage.affordable(work) if isinstance(stage, CallsStage) else work:
            self._check(self._stages[self._stages.index(stage) :])
            feeds = self._embeddings if isinstance(stage, ExcerptsStage) and self._embeddings.enabled else None
            self._progress.follow(
                stage.name, len(work), self._runner.run(stage, stage.batches(work), self._run_id, feeds)
            )
            self._workspace.compact()

    def _publish_plan(self, stage: Stage, wave: Wave, plan: Plan) -> None:
        where = {"post_id": list(plan), "stage": [stage.name]}
        stored = self._workspace.current("plans", ["post_id", "units"], where).to_pydict()
        unchanged = dict(zip(stored["post_id"], stored["units"], strict=True))
        rows = [
            {
                "post_id": post["post_id"],
                "content_id": post["content_id"],
                "stage": stage.name,
                "basis": self._bases[stage.name],
                "units": list(dict.fromkeys(unit.key for unit in plan[post["post_id"]])),
            }
            for post in wave.posts
        ]
        self._workspace.publish_plans(self._run_id, [r for r in rows if unchanged.get(r["post_id"]) != r["units"]])

    def _missing(self, units: dict[str, Unit]) -> list[Unit]:
        outcomes = self._workspace.current("outcomes", ["key", "status", "retryable", "run_id"], keys=units).to_pylist()
        for outcome in outcomes:
            worth_retrying = outcome["status"] == "failed" and (outcome["retryable"] or self._config.run.retry_failed)
            if not worth_retrying or outcome["run_id"] == self._run_id:
                del units[outcome["key"]]
        return list(units.values())
