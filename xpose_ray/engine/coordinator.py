"""What the workers of one run must agree on, above all who does a unit that several groups need. No method waits."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from xpose_ray.common.messenger import Messenger
from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Shared, Stage
from xpose_ray.engine.tally import COUNTED, HELD_BACK, Ending, KeySet, Summary
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.row_index import Entries, Places, RowIndex, hashes_of
from xpose_ray.workspace.timings import Timings, timing_rows

# Keys, by their stage and how they ended.
Endings = Mapping[tuple[str, Ending], Sequence[str]]


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    stages: Sequence[Stage]
    run_id: str
    settings: RunSettings
    is_revisit: bool = False
    """Whether the posts have just been built, so that little work is left."""


class Answer(NamedTuple):
    """What became of the keys that a worker asked for."""

    own: dict[str, int]
    """Those that it now holds, each with the number of workers that died on it."""
    busy: list[str]
    """Those that another group holds."""
    stored: list[str]
    places: Places
    """Where the outcomes and rows of the `stored` ones lie."""


class _Hold(NamedTuple):
    worker: str | None
    is_work: bool
    deaths: int = 0
    is_suspect: bool = True
    """Whether a death now would count against it. Workers say when they begin a unit only once it has had one."""


class Coordinator:
    """It remembers a key only while a worker holds it."""

    def __init__(self, job: Job) -> None:
        self._job, self._lock = job, threading.RLock()
        self.index = RowIndex(job.workspace.store, job.workspace.tables)
        self._common = Shared(job.workspace, job.run_id)
        self._shared: dict[str, Any] = {}
        self._holds: dict[str, _Hold] = {}
        self.summary, self._counted = Summary(), KeySet()
        self._timings: defaultdict[str, Timings] = defaultdict(dict)
        self._found: Counter[str] = Counter()
        self._done: Counter[str] = Counter()
        self._set_aside: Counter[str] = Counter()
        self._moved_at = time.monotonic()

    def messenger(self, stage: Stage) -> Messenger:
        return Messenger.to(self._shared_by(stage.name))

    def acquire(
        self, worker: str, stage: str, keys: Sequence[str], wanted: Mapping[str, bool], tables: Sequence[str]
    ) -> Answer:
        """Looks `keys` up, and acquires the `wanted` ones that are not stored, each with whether it needs work.

        A wanted key that is not among `keys` is acquired even if it is stored, as a failure that is tried again is.
        """
        with self._lock:
            asked, holds = dict.fromkeys([*keys, *wanted]), self._holds
            held = holds.keys() & asked.keys()
            self._check_on({holds[key].worker for key in held} - {worker})
            busy = {key for key in held if holds[key].worker}
            hashes = hashes_of(free := [key for key in asked if key not in busy])
            is_stored = self.index.holds("outcomes", hashes)
            stored = list(compress(free, is_stored.tolist()))
            settled, fresh = set(stored).intersection(keys) | held, [_Hold(worker, False), _Hold(worker, True)]
            new = {key: fresh[is_work] for key, is_work in wanted.items() if key not in settled}
            orphans = {key: holds[key]._replace(worker=worker) for key in held - busy if key in wanted}
            holds |= new | orphans
            self._found[stage] += list(new.values()).count(fresh[True])
            own = dict.fromkeys(new, 0) | {key: hold.deaths for key, hold in orphans.items()}
            self._moved_at = time.monotonic() if free else self._moved_at
            places = self.index.locate(dict.fromkeys(["outcomes", *tables], hashes[is_stored])) if stored else {}
            return Answer(own, list(busy), stored, places)

    def begin(self, keys: Sequence[str]) -> None:
        with self._lock:
            self._holds |= {key: self._holds[key]._replace(is_suspect=True) for key in keys if key in self._holds}

    def finish(self, worker: str, endings: Endings, commit: Entries) -> None:
        """A worker calls it only after its commit, so nobody can see an outcome before its rows."""
        with self._lock:
            self._moved_at = time.monotonic()
            self.index.add(commit)
            for (stage, ending), keys in endings.items():
                own = {key for key in keys if (hold := self._holds.get(key)) and hold.worker in (worker, None)}
                self._done[stage] += sum(self._holds.pop(key).is_work for key in own)
                self._release_money(own)
                if ending.is_earlier or ending == HELD_BACK:
                    self.summary.found[stage, ending] += len(self._counted.add(keys))
                elif ending != COUNTED:
                    self.summary.done[stage, ending] += len(keys)

    def bury(self, worker: str) -> None:
        """Frees a dead worker's units. It may have committed some, and died before it could say so."""
        with self._lock:
            self.index.refresh()
            lost = {key: hold for key, hold in self._holds.items() if hold.worker == worker}
            for key, hold in lost.items():
                self._holds[key] = _Hold(None, hold.is_work, hold.deaths + hold.is_suspect, is_suspect=False)
            self._release_money(lost)

    def may_set_aside(self, stage: str) -> bool:
        """Not a second unit while no other is done: then it is the engine that dies, whatever it is given."""
        with self._lock:
            self._set_aside[stage] += 1
            return self._set_aside[stage] == 1 or self._done[stage] >= self._set_aside[stage]

    def record(self, worker: str, timings: Timings) -> None:
        with self._lock:
            own = self._timings[worker]
            own |= {key: own.get(key, 0) + amount for key, amount in timings.items()}

    def close(self) -> Summary:
        """Gives back the money that was not spent, and stores the timings if there was any work."""
        with self._lock:
            if self._common.budget:
                self._common.budget.close()
            rows = list(timing_rows((stage.name for stage in self._job.stages), self._timings.values()))
            if any(row["units"] for row in rows):
                self._job.workspace.append(self._job.run_id, "timings", rows)
            return self.summary

    def _shared_by(self, stage: str) -> Any:
        with self._lock:
            if stage not in self._shared:
                (wanted,) = (each for each in self._job.stages if each.name == stage)
                self._shared[stage] = wanted.make_shared(self._common)
            return self._shared[stage]

    def _release_money(self, keys: Collection[str]) -> None:
        if budget := self._common.budget:
            for key in budget.holders().intersection(keys):
                budget.release(key)

    def _check_on(self, workers: Collection[str | None]) -> None:
        """Called with those whose units another waits for. In one process, none can have died."""
