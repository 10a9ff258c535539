"""Where a run's time went, stage by stage."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import Workspace

SHARES = (
    "planning_s",  # Finding what is missing.
    "starting_s",  # Room on the cluster, processes, imports and models.
    "busy_s",  # The stage's own work.
    "saving_s",  # Publishing the results.
    "waiting_s",  # For units that another group is working on.
)

# One worker's seconds by stage and share. Under a stage and `units` is how many it has done.
Timings = dict[tuple[str, str], float]


class Stopwatch:
    """Time that several threads spend in the same way counts once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counted: Timings = defaultdict(float)
        self._since: Timings = {}
        self._threads: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def timing(self, stage: str, share: str, units: int = 0) -> Iterator[None]:
        self._step(stage, share, 1, 0)
        try:
            yield
        finally:
            self._step(stage, share, -1, units)

    def lap(self) -> Timings:
        """What it has counted since the last lap."""
        with self._lock:
            counted, self._counted = self._counted, defaultdict(float)
            return counted

    def _step(self, stage: str, share: str, threads: int, units: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._counted[stage, share] += now - self._since[stage, share] if self._threads[stage, share] else 0
            self._counted[stage, "units"] += units
            self._threads[stage, share] += threads
            self._since[stage, share] = now


def timing_rows(stages: Iterable[str], processes: Collection[Timings]) -> Iterator[Row]:
    """Each time is a mean over the workers. A process that only planned counts as one only if none did more."""
    for stage in stages:
        if took_part := [own for own in processes if any((stage, share) in own for share in SHARES)]:
            total = {name: sum(own.get((stage, name), 0) for own in took_part) for name in ("units", *SHARES)}
            workers = sum(own.get((stage, "units"), 0) > 0 for own in took_part)
            means = {share: total[share] / (workers or len(took_part)) for share in SHARES}
            yield {"stage": stage, "units": int(total["units"]), "workers": workers, **means}


_LAST_RUN = f"""
    SELECT run_id, stage, sum(units)::BIGINT AS units, max(workers) AS workers,
        {", ".join(f"sum({name}) AS {name}" for name in SHARES)}
    FROM timings WHERE run_id = (SELECT max(run_id) FROM timings)
    GROUP BY ALL ORDER BY min((commit_id, position))"""


def last_run(workspace: Workspace) -> Row | None:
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
