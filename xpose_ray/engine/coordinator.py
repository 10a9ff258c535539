"""What the workers of one run must agree on, above all who does a unit that several groups need. No method waits."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from xpose_ray.engine.planner import Ending, Tally
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.shared import Shared
from xpose_ray.engine.stage import Stage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.scratch import KeySet
from xpose_ray.workspace.timings import Timing, over_workers


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    stages: Sequence[Stage]
    run_id: str
    settings: RunSettings


@dataclass
class Summary:
    tally: Tally = field(default_factory=lambda: defaultdict(Counter))
    has_retries: bool = False
    """Whether a unit ended in a failure that the next build will try again."""
    held_back: int = 0
    """Units that the spending cap left without an outcome."""
    planned_twice: bool = False
    """Whether the library grew during the run. The tally then also has units that are no longer current."""


class Share(NamedTuple):
    """What became of the keys that a worker asked for. The others have been dealt with in the meantime."""

    new: list[str]
    inherited: dict[str, int]
    """Those of a worker that died, each with the number of workers that have died while processing it."""
    busy: list[str]
    """Those that another group is working on."""


@dataclass
class _Claim:
    stage: str
    worker: str | None
    is_begun: bool = False
    deaths: int = 0


class Coordinator:
    def __init__(self, job: Job) -> None:
        self._job, self._lock = job, threading.RLock()
        self._common = Shared(job.workspace, job.run_id)
        self._shared: dict[str, Any] = {}
        self._met = KeySet()
        self._claims: dict[str, _Claim] = {}
        self.summary = Summary()
        self._timings: dict[tuple[str, str], Timing] = {}
        self._found: Counter[str] = Counter()
        self._done: Counter[str] = Counter()
        self._succeeded: set[str] = set()
        self._set_aside: Counter[str] = Counter()
        self._moved_at = time.monotonic()

    def shared(self, stage: str) -> Any:
        with self._lock:
            if stage not in self._shared:
                (wanted,) = (each for each in self._job.stages if each.name == stage)
                self._shared[stage] = wanted.make_shared(self._common)
            return self._shared[stage]

    def meet(self, stage: str, endings: Mapping[str, Ending]) -> None:
        """Counts units that are done already, each the first time that a group needs it."""
        with self._lock:
            self._moved_at = time.monotonic()
            for key in self._met.add(endings):
                self._count(stage, endings[key])
            orphans = [key for key in endings.keys() & self._claims.keys() if self._claims[key].worker is None]
            self.finish(stage, {key: endings[key] for key in orphans})

    def claim(self, worker: str, stage: str, keys: Sequence[str]) -> Share:
        with self._lock:
            new, share = self._met.add(keys), Share([], {}, [])
            for key in keys:
                if key in new:
                    self._claims[key] = _Claim(stage, worker)
                    share.new.append(key)
                elif (claim := self._claims.get(key)) and claim.worker is None:
                    claim.worker, share.inherited[key] = worker, claim.deaths
                elif claim:
                    share.busy.append(key)
            return share

    def expect(self, stage: str, units: int) -> None:
        """Adds to the work that is shown as found."""
        with self._lock:
            self._found[stage] += units

    def begin(self, keys: Sequence[str]) -> None:
        with self._lock:
            for claim in filter(None, map(self._claims.get, keys)):
                claim.is_begun = True

    def finish(self, stage: str, endings: Mapping[str, Ending | None]) -> None:
        """None stands for a unit that was held back."""
        with self._lock:
            self._moved_at = time.monotonic()
            for key, ending in endings.items():
                if claim := self._claims.pop(key, None):
                    self._done[stage] += claim.is_begun or claim.deaths > 0
                    self._count(stage, ending)
                    if claim.is_begun:
                        self._succeeded.add(stage)

    def bury(self, worker: str) -> None:
        """Frees a dead worker's units. It may have published some, and died before it could say so."""
        with self._lock:
            self._job.workspace.lookup.refresh()
            for claim in self._claims.values():
                if claim.worker == worker:
                    claim.worker, claim.is_begun, claim.deaths = None, False, claim.deaths + claim.is_begun

    def may_set_aside(self, stage: str) -> bool:
        """Not a second unit while none has succeeded: then it is the engine that dies, whatever it is given."""
        with self._lock:
            self._set_aside[stage] += 1
            return stage in self._succeeded or self._set_aside[stage] == 1

    def record(self, worker: str, timings: Sequence[Timing]) -> None:
        with self._lock:
            for timing in timings:
                self._timings[timing.stage, worker] = timing + self._timings.get((timing.stage, worker), Timing())

    def counts(self) -> dict[str, tuple[int, int]]:
        """For each stage that has had work, the units that are done, and those found so far."""
        with self._lock:
            names = (stage.name for stage in self._job.stages if self._found[stage.name])
            return {name: (self._done[name], max(self._found[name], self._done[name])) for name in names}

    def close(self) -> Summary:
        """Gives back the money that was not spent, and stores the timings if there was any work."""
        with self._lock:
            self._common.close()
            by_stage = [[t for t in self._timings.values() if t.stage == stage.name] for stage in self._job.stages]
            if any(timing.units for timing in self._timings.values()):
                rows = [asdict(over_workers(timings)) for timings in by_stage if timings]
                self._job.workspace.append(self._job.run_id, "timings", rows)
            return self.summary

    def _count(self, stage: str, ending: Ending | None) -> None:
        if ending is None:
            self.summary.held_back += 1
        else:
            self.summary.has_retries |= ending.status == "failed" and ending.retryable
            self.summary.tally[stage][ending.status, ending.reason] += 1
