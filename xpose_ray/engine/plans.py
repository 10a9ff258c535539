"""What a workspace knows of a group before any stage has seen it, and which stored outcomes still count."""

from collections.abc import Collection, Sequence

from xpose_ray.engine.blocks import POST_COLUMNS, columns_read, with_columns
from xpose_ray.engine.stage import Stage, grouped
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row, Unit, imported

# The column that has a `plan_mark` for each of the post's current plans.
STORED_PLANS = "stored_plans"


def keys_of(units: Sequence[Unit]) -> list[str]:
    return list(dict.fromkeys(unit.key for unit in units))


def plan_mark(stage: str, keys: Sequence[str]) -> str:
    return f"{stage} {digest(keys)}"


def is_standing(result: Row, run_id: str, retry_failed: bool) -> bool:
    """False for an earlier run's failure that is worth another try."""
    return result["status"] != "failed" or result["run_id"] == run_id or not (result["retryable"] or retry_failed)


def read_group(workspace: Workspace, post_ids: Collection[str], stages: Sequence[Stage]) -> list[Row]:
    """The posts, with what was imported for them, and what the workspace's other stages have made for these ones."""
    current = imported(workspace.versions("posts", "post_id", post_ids))
    posts = with_columns(({name: post[name] for name in POST_COLUMNS} for post in current), stages)
    tables = [name for name in columns_read(stages) if name in workspace.tables]
    with_evidence = [post["post_id"] for post in posts if post["evidence_imported"]]
    for table, ids in {"recorded_hits": post_ids, "hits": with_evidence, "excerpts": with_evidence}.items():
        if table in tables and (rows := grouped(imported(workspace.versions(table, "post_id", ids)), "post_id")):
            for post in posts:
                post[table] += rows[post["post_id"]]

    digests, names = workspace.manifest.plan_digests, {stage.name for stage in stages}
    stored = sorted(workspace.stored("plans", "post_id", post_ids), key=lambda plan: plan["commit_id"])
    latest = {(plan["post_id"], plan["stage"]): plan for plan in stored if plan["basis"] == digests.get(plan["stage"])}
    plans, of_others = grouped([plan for plan in latest.values() if plan["units"] is not None], "post_id"), {}
    for post in posts:
        own = [plan for plan in plans[post["post_id"]] if plan["content_id"] == post["content_id"]]
        post[STORED_PLANS] = [plan_mark(plan["stage"], plan["units"]) for plan in own]
        of_others[post["post_id"]] = [key for plan in own if plan["stage"] not in names for key in plan["units"]]
    results = workspace.results({key for keys in of_others.values() for key in keys}, tables)
    for post in posts:
        for result in filter(None, map(results.get, of_others[post["post_id"]])):
            for table, own in result["rows"].items():
                post[table] += own
    return posts
