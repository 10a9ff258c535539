"""Where a run's time went, stage by stage."""

from dataclasses import dataclass, fields
from typing import Any

from xpose_ray.workspace.workspace import Workspace


@dataclass
class Timing:
    """One stage of one wave. The driver's and the workers' turns follow each other."""

    stage: str = ""
    units: int = 0
    workers: int = 0
    planning_s: float = 0
    """The driver finds what is missing, and afterwards merges parts and counts outcomes."""
    starting_s: float = 0
    """Until the first batch begins: room on the cluster, processes, imports and models."""
    busy_s: float = 0
    """The mean over the workers of their time in the stage's own work."""
    saving_s: float = 0
    """The same for publishing the results."""
    waiting_s: float = 0
    """The same for having no batch."""


SHARES = [field.name for field in fields(Timing) if field.name.endswith("_s")]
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
