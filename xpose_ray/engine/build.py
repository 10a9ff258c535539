"""A build: which posts it covers, the settings that it leaves in the workspace, and its report."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.engine.blocks import distinct_units
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.dry_run import preflight
from xpose_ray.engine.finished_builds import Remaining, remaining_posts, with_this_build
from xpose_ray.engine.plans import is_standing
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.scope import post_ids_of
from xpose_ray.engine.settings import AllSettings, RunSettings
from xpose_ray.engine.spending import spent_usd
from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.engine.tally import Tally, tally
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row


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

    def as_json(self) -> Row:
        stages = {
            stage: [{"status": status, "reason": reason, "units": units} for (status, reason), units in ends.items()]
            for stage, ends in self.stages.items()
        }
        return vars(self) | {"stages": stages}


class Build:
    """Takes posts through the stages that `make_stages` gives.

    A `variant` adds rows beside the workspace's own, which stay current; `self.workspace` sees the new ones. With
    `only`, the other posts are left alone, unless these settings would leave them unbuilt.
    """

    def __init__(
        self,
        workspace: Workspace,
        make_stages: Callable[[Workspace, ModelPins], list[Stage]],
        settings: AllSettings,
        variant: bool = False,
        only: Sequence[str] | None = None,
    ) -> None:
        self._stored, self._settings = workspace, settings
        self.workspace = workspace = copy.copy(workspace) if variant else workspace
        self._pins = ModelPins(workspace.manifest.revisions)
        self.stages = make_stages(workspace, self._pins)
        self._digests, built = self._plan_digests(), workspace.manifest.plan_digests
        self.changed_stages = [stage for stage in self.stages if built.get(stage.name) != self._digests[stage.name]]
        """Those that the last build did otherwise, or did not have."""
        self._covers_every_post = only is None or self._digests != built
        self.post_ids = post_ids_of(workspace) if self._covers_every_post else pa.chunked_array([only], pa.string())

    def _plan_digests(self) -> dict[str, str]:
        """A stage's plan digest covers its own settings and those of every stage before it."""
        digests, last = {}, ""
        for stage in self.stages:
            last = digests[stage.name] = digest(last, stage.enabled, stage.recipe, stage.plan_inputs)
        return digests

    def run(self, run_id: str, runner: Runner, progress: Progress, title: str = "Building evidence") -> BuildReport:
        started, run = time.monotonic(), self._settings[RunSettings]
        workspace, names = self.workspace, [stage.name for stage in self.stages]
        progress.plan(
            f"{title} for {counted(len(self.post_ids), 'post')} in {workspace.location}",
            {stage.name: stage.summary if stage.enabled else "off" for stage in self.stages},
        )
        may_skip_posts = self._covers_every_post and not run.retry_failed
        known = may_skip_posts and remaining_posts(workspace, self._settings_digest(), self._digests, self.stages)
        left = known or Remaining(self.post_ids)
        if len(left.post_ids):
            preflight(workspace, self.stages, self._settings, left.post_ids)
        # New settings change which rows are current, so they are kept only once they are known to be workable.
        runner.check_setup(self._stages_to_try())
        self._adopt_settings()
        job = Job(workspace, self.stages, run_id, run)
        ran = runner.run(job, left.post_ids, progress)
        has_retries, counted_all = ran.has_retries, len(left.post_ids) == len(self.post_ids)
        while len(left.post_ids) and self._library_has_grown():
            # All the posts, since those that were finished before have not met what was added either.
            progress.note("The build has added to the library, so its posts are looked up there again.")
            ran = runner.run(replace(job, is_revisit=True), self.post_ids, progress)
            has_retries, counted_all = has_retries or ran.has_retries, False

        own = None if self._covers_every_post else self.post_ids.to_pylist()
        counts = left.tally or (ran.tally if counted_all else tally(workspace.around(own), run_id))
        stages = {name: counts.get(name, Counter()) for name in names}
        if self._covers_every_post and not (ran.held_back or left.tally or any(s.defers for s in self.stages)):
            finished = with_this_build(workspace, self._settings_digest(), run_id, stages, has_retries)
            self._stored.update_manifest(finished_builds=finished)
        seconds = time.monotonic() - started
        return BuildReport(run_id, len(self.post_ids), seconds, stages, ran.held_back, spent_usd(workspace))

    def _stages_to_try(self) -> list[Stage]:
        return self.changed_stages

    def _settings_digest(self) -> str:
        searched = [index.state for stage in self.stages for index in stage.searches]
        return digest(self._digests, self._settings.to_remember(), searched)

    def _library_has_grown(self) -> bool:
        """Searches and downloads come across fact-checks."""
        before = self._settings_digest()
        for index in (index for stage in self.stages for index in stage.searches):
            index.refresh()
        return self._settings_digest() != before

    def _adopt_settings(self) -> None:
        self._stored.update_manifest(revisions=self._pins.revisions)
        for stage in self.stages:
            _begin(stage, self._stored)
        recipes = {stage.name: stage.recipe for stage in self.stages}
        current = {"settings": self._settings.to_remember(), "recipes": recipes, "plan_digests": self._digests}
        self.workspace.manifest = self._stored.manifest.model_copy(update=current)
        if self.workspace is self._stored:
            self._stored.update_manifest()


class OneStageBuild(Build):
    """One stage again, on the other stages' rows as they stand. Make it with `variant=True`."""

    def _stages_to_try(self) -> list[Stage]:
        """Its settings are not kept, so Ray need not start until there is work."""
        return []

    def _plan_digests(self) -> dict[str, str]:
        built, (stage,) = self.workspace.manifest.plan_digests, self.stages
        return {**built, stage.name: digest("again", built, stage.recipe, stage.plan_inputs)}


def _begin(stage: Stage, stored: Workspace) -> None:
    if notes := stage.begin():
        stored.update_manifest(**{name: getattr(stored.manifest, name) | dict(new) for name, new in notes.items()})


def run_alone(
    stage: Stage, workspace: Workspace, posts: Sequence[Row], settings: RunSettings, runner: Runner, progress: Progress
) -> Plan:
    """Does the units that these posts lack, outside any build. It takes the lease only if there are some."""
    units = distinct_units(plan := stage.plan(posts))
    standing = {key for key, own in workspace.results(units, ()).items() if is_standing(own, "", settings.retry_failed)}
    if missing := [unit for key, unit in units.items() if key not in standing]:
        progress.note(f"{stage.name}: {stage.summary}")
        runner.check_setup([stage])
        with workspace.writing() as run_id:
            _begin(stage, workspace)
            runner.do(Job(workspace, [stage], run_id, settings), missing, progress, stage.name)
    return plan
