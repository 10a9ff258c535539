"""Where a run's time went, stage by stage."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

from xpose_ray.workspace.workspace import Workspace


@dataclass
class Timing:
    """One stage of one run. Each time is a mean over the workers."""

    stage: str = ""
    units: int = 0
    workers: int = 0
    planning_s: float = 0
    """Finding what is missing."""
    starting_s: float = 0
    """Room on the cluster, processes, imports and models."""
    busy_s: float = 0
    """The stage's own work."""
    saving_s: float = 0
    """Publishing the results."""
    waiting_s: float = 0
    """For units that another group is working on."""

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(self.stage, **{name: getattr(self, name) + getattr(other, name) for name in ["units", *SHARES]})


SHARES = [field.name for field in fields(Timing) if field.name.endswith("_s")]


def over_workers(timings: Sequence[Timing]) -> Timing:
    """A process that only planned counts as a worker only if none did more."""
    total, workers = sum(timings[1:], timings[0]), sum(timing.units > 0 for timing in timings)
    means = {name: getattr(total, name) / (workers or len(timings)) for name in SHARES}
    return replace(total, workers=workers, **means)


class Stopwatch:
    """Time that several threads spend in the same way counts once."""

    def __init__(self, stage: str) -> None:
        self._timing, self._lock = Timing(stage), threading.Lock()
        self._inside: Counter[str] = Counter()
        self._since: dict[str, float] = {}

    @contextmanager
    def timing(self, share: str, units: int = 0) -> Iterator[None]:
        self._step(share, 1, 0)
        try:
            yield
        finally:
            self._step(share, -1, units)

    def lap(self) -> Timing:
        """What it has counted since the last lap."""
        with self._lock:
            timing, self._timing = self._timing, Timing(self._timing.stage)
            return timing

    def _step(self, share: str, threads: int, units: int) -> None:
        with self._lock:
            now = time.monotonic()
            seconds = now - self._since[share] if self._inside[share] else 0
            self._timing += Timing(units=units, **dict[str, Any]({share: seconds}))
            self._inside[share] += threads
            self._since[share] = now


_LAST_RUN = f"""
    SELECT run_id, stage, sum(units)::BIGINT AS units, max(workers) AS workers,
        {", ".join(f"sum({name}) AS {name}" for name in SHARES)}
    FROM timings WHERE run_id = (SELECT max(run_id) FROM timings)
    GROUP BY ALL ORDER BY min((commit_id, position))"""


def last_run(workspace: Workspace) -> dict[str, Any] | None:
    """The latest that had work to do. Its `bottleneck` is its longest stage, and what took most of that one's time."""
    rows = workspace.query(_LAST_RUN).to_pylist()
    if not rows:
        return None
    stages = {}
    for row in rows:
        seconds = sum(row[name] for name in SHARES)
        stages[row["stage"]] = {
            **{name: row[name] for name in ("units", "workers")},
            **{name: round(row[name], 3) for name in SHARES},
            "seconds": round(seconds, 3),
            "units_per_s": round(row["units"] / seconds, 3) if seconds else 0.0,
        }
    seconds = sum(stage["seconds"] for stage in stages.values())
    name, slowest = max(stages.items(), key=lambda item: item[1]["seconds"])
    bottleneck = {
        "stage": name,
        "share": round(slowest["seconds"] / seconds, 3) if seconds else 0.0,
        "mostly": max(SHARES, key=slowest.__getitem__).removesuffix("_s"),
    }
    return {"run_id": rows[0]["run_id"], "seconds": round(seconds, 3), "stages": stages, "bottleneck": bottleneck}
