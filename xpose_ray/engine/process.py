"""What the stages in one process have in common: slots for their batches, and one commit about every second."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal, NamedTuple

from xpose_ray.engine.coordinator import Coordinator, Endings, Job
from xpose_ray.engine.tally import Ending
from xpose_ray.workspace.row_index import Entries
from xpose_ray.workspace.timings import Stopwatch
from xpose_ray.workspace.units import Outcome, Row, Unit

COMMIT_EVERY_S = 1

Kind = Literal["waits", "computes", "alone"]


class Process:
    def __init__(self, job: Job, coordinator: Coordinator, name: str = "driver") -> None:
        self.job, self.coordinator, self.name = job, coordinator, name
        self.slots, self.stopwatch = Slots(), Stopwatch()
        self.committer = Committer(job, partial(coordinator.finish, name), self.stopwatch)


class Committer:
    """After a commit has failed, every later call raises its error, so that nothing more is paid for."""

    def __init__(self, job: Job, report: Callable[[Endings, Entries], object], stopwatch: Stopwatch) -> None:
        self._job, self._report, self._stopwatch = job, report, stopwatch
        self._lock, self._committing = threading.RLock(), threading.Lock()
        self._results: list[tuple[str, Unit, Outcome]] = []
        self._plans: dict[tuple[str, str], Row] = {}
        self._endings: defaultdict[tuple[str, Ending], list[str]] = defaultdict(list)
        self._timer: threading.Timer | None = None
        self._error: BaseException | None = None
        self._overdue_at = math.inf

    def add(self, stage: str, unit: Unit, outcome: Outcome) -> None:
        """It waits while a commit is overdue, so that replies which cannot be stored are not bought."""
        with self._lock:
            self._results.append((stage, unit, outcome))
            self.note(stage, Ending(outcome.status, outcome.reason, outcome.retryable), unit.key)
        if time.monotonic() > self._overdue_at:
            self.flush()

    def note(self, stage: str, ending: Ending, key: str) -> None:
        """The ending is reported with the next commit. A unit that has nothing to store needs only this."""
        with self._lock:
            self._endings[stage, ending].append(key)
            if self._error:
                raise self._error
            if not self._timer:
                self._timer = threading.Timer(COMMIT_EVERY_S, self._flush_in_background)
                self._timer.start()

    def plan(self, rows: Iterable[Row]) -> None:
        """They go with the next commit, and so are never later than an outcome that is added after them."""
        with self._lock:
            self._plans |= {(row["post_id"], row["stage"]): row for row in rows}

    def flush(self) -> None:
        """On return, all that was added before is stored and reported."""
        with self._committing:
            with self._lock:
                if self._error:
                    raise self._error
                if self._timer:
                    self._timer.cancel()
                results, plans, endings = self._results, list(self._plans.values()), dict(self._endings)
                self._results, self._plans, self._endings, self._timer = [], {}, defaultdict(list), None
            self._overdue_at = time.monotonic() + COMMIT_EVERY_S
            try:
                if endings or plans:
                    # The time counts for the stage that delivered last, if any did.
                    with self._stopwatch.timing(results[-1][0] if results else "", "saving_s"):
                        self._report(endings, self._job.workspace.commit(self._job.run_id, results, {"plans": plans}))
            except BaseException as error:
                self._error = error
                raise
            finally:
                self._overdue_at = math.inf

    def _flush_in_background(self) -> None:
        with suppress(BaseException):
            self.flush()


class _Slot(NamedTuple):
    rank: int
    thread: int
    kind: Kind


class Slots:
    """Any number of batches that wait for a server, beside one that computes. One that may kill the worker is alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queued: list[_Slot] = []
        self._running: list[_Slot] = []

    @contextmanager
    def take(self, kind: Kind, rank: int) -> Iterator[None]:
        """The lowest rank computes first, so that a worker finishes its oldest group first. Slots may be nested."""
        slot = _Slot(rank, threading.get_ident(), kind)
        with self._changed:
            self._queued.append(slot)
            self._changed.wait_for(lambda: self._may_start(slot))
            self._queued.remove(slot)
            self._running.append(slot)
        try:
            yield
        except BaseException:
            # The worker is about to die of this batch, and one that began now would share the blame.
            if kind != "alone":
                self._end(slot)
            raise
        self._end(slot)

    def _end(self, slot: _Slot) -> None:
        with self._changed:
            self._running.remove(slot)
            self._changed.notify_all()

    def _may_start(self, slot: _Slot) -> bool:
        if slot.kind == "alone":
            return all(other.thread == slot.thread for other in self._running)
        if any(other.thread == slot.thread for other in self._running):
            return True
        if any(other.kind == "alone" for other in self._running + self._queued):
            return False
        if slot.kind == "waits":
            return True
        is_first = slot == min(other for other in self._queued if other.kind == "computes")
        return is_first and not any(other.kind == "computes" for other in self._running)
