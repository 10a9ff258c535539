"""Counts of what a workspace holds."""

from collections import defaultdict
from typing import Any

from xpose_ray.engine.tally import tally
from xpose_ray.workspace.lease import writer
from xpose_ray.workspace.model_files import list_models
from xpose_ray.workspace.schemas import BOOKKEEPING_TABLES
from xpose_ray.workspace.timings import last_run
from xpose_ray.workspace.workspace import Workspace


def status(workspace: Workspace) -> dict[str, Any]:
    tables = [name for name in workspace.tables if name not in BOOKKEEPING_TABLES]
    counts = ", ".join(f"(SELECT count(*) FROM {name}) AS {name}" for name in [*tables, "unfinished_posts"])
    rows = workspace.query(f"SELECT {counts}").to_pylist()[0]

    failures: dict[str, dict[str, int]] = defaultdict(dict)
    for row in workspace.query(
        "SELECT stage, reason, count(*) AS n FROM failures GROUP BY ALL ORDER BY ALL"
    ).to_pylist():
        failures[row["stage"]][row["reason"]] = row["n"]

    manifest = workspace.manifest
    return {
        "format_version": manifest.format_version,
        "tables": {name: rows[name] for name in tables},
        "failures": dict(failures),
        "stages": {
            stage: [{"status": end, "reason": reason, "units": units} for (end, reason), units in counter.most_common()]
            for stage, counter in tally(workspace).items()
        },
        "unfinished_posts": rows["unfinished_posts"],
        "writer": writer(workspace.store),
        "spent_usd": workspace.query("SELECT coalesce(sum(micro_usd), 0) / 1e6 AS usd FROM spending")["usd"][0].as_py(),
        "last_run": last_run(workspace),
        "models": list_models(workspace, skip_unreadable=True),
        "classes": manifest.classes,
        "misleading": manifest.misleading,
        "recipes": manifest.recipes,
        "encoders": {recipe: tower.model_dump() for recipe, tower in manifest.towers.items()},
    }
