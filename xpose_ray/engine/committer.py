"""Gathers what a worker's stages deliver, and commits it together about once a second."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from xpose_ray.engine.coordinator import Endings, Job
from xpose_ray.engine.tally import Ending
from xpose_ray.workspace.row_index import Entries
from xpose_ray.workspace.timings import Stopwatch
from xpose_ray.workspace.units import Outcome, Row, Unit

COMMIT_EVERY_S = 1


class Committer:
    """After a commit has failed, every later call raises its error, so that nothing more is paid for."""

    def __init__(self, job: Job, report: Callable[[Endings, Entries], object], stopwatch: Stopwatch) -> None:
        self._job, self._report, self._stopwatch = job, report, stopwatch
        self._lock, self._committing = threading.Lock(), threading.Lock()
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
            self._endings[stage, Ending(outcome.status, outcome.reason, outcome.retryable)].append(unit.key)
            self._schedule()
        if time.monotonic() > self._overdue_at:
            self.flush()

    def note(self, stage: str, ending: Ending, key: str) -> None:
        """For a unit that has nothing to store."""
        with self._lock:
            self._endings[stage, ending].append(key)
            self._schedule()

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

    def _schedule(self) -> None:
        if self._error:
            raise self._error
        if not self._timer:
            self._timer = threading.Timer(COMMIT_EVERY_S, self._flush_in_background)
            self._timer.start()

    def _flush_in_background(self) -> None:
        with suppress(BaseException):
            self.flush()
