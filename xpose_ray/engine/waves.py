"""Takes posts through the stages, a wave at a time.

A *wave* is as many posts as go through one stage before the next stage starts, so that a model loads once for them
all. The driver plans them one group at a time, and keeps the groups and batches on its disk.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from xpose_ray.common.collector import collector_paused
from xpose_ray.common.progress import Progress
from xpose_ray.engine.planner import Planner
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.scope import group_size, in_groups, lookup_for
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Group, Stage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.lookup import Scan
from xpose_ray.workspace.scratch import Ids, Spool
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit


class Waves:
    def __init__(
        self,
        workspace: Workspace,
        stages: Sequence[Stage],
        run_id: str,
        planner: Planner,
        runner: Runner,
        progress: Progress,
    ) -> None:
        self._workspace, self._stages, self._run_id = workspace, stages, run_id
        self._planner, self._runner, self._progress = planner, runner, progress
        self._checked: set[str] = set()
        self._timings: list[Timing] = []
        self._has_worked = False

    def run(self, post_ids: Ids, settings: RunSettings) -> None:
        workspace, size, rest = self._workspace, settings.posts_per_wave, iter(post_ids)
        lookup = lookup_for(workspace, post_ids, settings)
        for start in range(0, len(post_ids), size):
            if len(post_ids) > size:
                self._progress.note(f"Posts {start + 1:,} to {min(start + size, len(post_ids)):,}")
            grouped_ids = in_groups(islice(rest, size), group_size(settings))
            groups: Iterable[Group] = (Group.of(workspace, ids) for ids in grouped_ids)
            for stage in self._stages:
                groups = self._run_stage(stage, groups, lookup)
        if self._has_worked:
            self._record_timings()

    def check_setup(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if one of them could not work. Each is checked once."""
        stages = [stage for stage in stages if stage.enabled and stage.name not in self._checked]
        for stage in stages:
            stage.check_setup()
        if stages:
            self._runner.check_fit(stages)
        self._checked.update(stage.name for stage in stages)

    def _run_stage(self, stage: Stage, groups: Iterable[Group], lookup: Scan) -> Iterator[Group]:
        """Returns the groups with this stage's plans, to be read while the next one is planned."""
        started, timing = time.monotonic(), Timing(stage.name)
        planned: Spool[tuple[Any, ...]] = Spool()
        missing_keys: Spool[list[str]] = Spool()
        batches: Spool[Sequence[Unit]] = Spool()
        is_allowed = stage.allowance()
        with self._workspace.looking_up(lookup):
            for group in groups:
                with collector_paused():
                    missing = self._planner.plan(stage, group)
                    work = list(filter(is_allowed, missing))
                    timing.units += len(work)
                    batches.extend(stage.batches(work) if work else ())
                    missing_keys.extend([[unit.key for unit in missing]])
                    planned.extend([(group.posts, group.keys, group.memo)])
        if batches:
            paused = time.monotonic()
            self.check_setup(self._stages[self._stages.index(stage) :])
            stage.prepare(self._runner, self._run_id, self._progress)
            feeds = next((later for later in self._stages if later.streams_from == stage.name), None)
            done = self._runner.run(stage, batches, self._run_id, feeds, timing)
            self._progress.follow(stage.name, timing.units, done)
            started += time.monotonic() - paused
        # Batches name the parts that hold their pages, so parts must not be merged between planning and running.
        if batches or len(planned) > 1:
            self._workspace.compact()
        with self._workspace.looking_up(lookup):
            for keys in missing_keys:
                self._planner.count_done(stage, keys)
        timing.planning_s = time.monotonic() - started
        self._timings.append(timing)
        if batches:
            self._record_timings()
        return self._going_on(stage, planned)

    def _going_on(self, stage: Stage, planned: Spool[tuple[Any, ...]]) -> Iterator[Group]:
        for fields in planned:
            group = Group(self._workspace, *fields)
            if stage.payees() and self._planner.without_outcome:
                self._planner.leave_unanswered_posts(stage, group)
            yield group

    def _record_timings(self) -> None:
        """Not called until some stage has had work, so that a build with nothing to do writes nothing."""
        if self._timings:
            self._workspace.append(self._run_id, "timings", list(map(asdict, self._timings)))
        self._timings, self._has_worked = [], True
