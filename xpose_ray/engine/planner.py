"""A group's plan for a stage, and which of its units are done already."""

from collections import Counter
from collections.abc import Collection, Set
from dataclasses import replace
from typing import NamedTuple

from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

# Per stage, the number of units for each status and reason.
Tally = dict[str, Counter[tuple[str, str | None]]]


class Ending(NamedTuple):
    status: str
    reason: str | None = None
    retryable: bool = False


def tally(workspace: Workspace, run_id: str | None = None) -> Tally:
    """How the current units ended. Given a run, what it took over from earlier ones counts as `reused`."""
    rows = workspace.query("SELECT stage, status, reason, run_id, count(*) AS units FROM outcomes GROUP BY ALL")
    counts: Tally = {stage: Counter() for stage in workspace.manifest.plan_digests}
    for row in rows.to_pylist():
        if row["stage"] in counts:
            counts[row["stage"]][ending_of(row, run_id or row["run_id"])[:2]] += row["units"]
    return counts


def ending_of(outcome: Row, run_id: str) -> Ending:
    """An earlier run's failure is still a failure."""
    reused = outcome["run_id"] != run_id and outcome["status"] != "failed"
    return Ending("reused") if reused else Ending(outcome["status"], outcome["reason"], outcome.get("retryable", False))


def standing_outcomes(workspace: Workspace, keys: Collection[str], run_id: str, retry_failed: bool) -> dict[str, Row]:
    """By key, without an earlier run's failures that are worth another try."""
    if not keys:
        return {}
    outcomes = workspace.current("outcomes", ["key", "status", "reason", "retryable", "run_id"], keys=keys).to_pylist()
    return {
        outcome["key"]: outcome
        for outcome in outcomes
        if outcome["status"] != "failed" or outcome["run_id"] == run_id or not (outcome["retryable"] or retry_failed)
    }


def plan_of(stage: Stage, group: Group) -> Plan:
    """The stage's own plan, with a skipped unit for each post that it does not serve."""
    skipped = {post["post_id"]: reason for post in group.posts if (reason := skip_reason(stage, post))}
    posts = [post for post in group.posts if post["post_id"] not in skipped]
    plan = stage.plan(replace(group, posts=posts)) if posts else {}
    return plan | {post_id: [stage.skip(post_id, reason)] for post_id, reason in skipped.items()}


def skip_reason(stage: Stage, post: Row) -> str | None:
    if post["evidence_imported"] and not (stage.enabled and stage.serves_imported_evidence):
        return "evidence_imported"
    return None if stage.enabled else "turned_off"


def publish_plan(stage: Stage, group: Group, missing: Set[str], last_stage: str, run_id: str) -> None:
    """A post whose rows are about to change is no longer done, so its plan for the last stage is withdrawn."""
    workspace, planned = group.workspace, group.keys[stage.name]
    digests = workspace.manifest.plan_digests
    query = f"""SELECT post_id, stage, content_id, units FROM latest_plans
        SEMI JOIN plan_digests USING (stage, basis)
        WHERE units IS NOT NULL AND stage IN ('{stage.name}', '{last_stage}')"""
    found = workspace.query(query, about={"post_id": planned}).to_pylist()
    stored = {(row["post_id"], row["content_id"], row["stage"]): row["units"] for row in found}
    rows = []
    for post in group.posts:
        post_id, content_id = post["post_id"], post["content_id"]
        keys, owner = list(dict.fromkeys(planned[post_id])), {"post_id": post_id, "content_id": content_id}
        if changed := stored.get((post_id, content_id, stage.name)) != keys:
            rows.append({**owner, "stage": stage.name, "basis": digests[stage.name], "units": keys})
        was_done = stage.name != last_stage and (post_id, content_id, last_stage) in stored
        if was_done and (changed or not missing.isdisjoint(keys)):
            rows.append({**owner, "stage": last_stage, "basis": digests[last_stage], "units": None})
    if rows:
        workspace.append(run_id, "plans", rows)
