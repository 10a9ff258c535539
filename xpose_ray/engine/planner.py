"""Finds a stage's missing units for one group of posts at a time, and counts how each distinct unit ended."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.scratch import KeySet
from xpose_ray.workspace.units import Outcome, Row, Unit

# Per stage, the number of units for each status and reason.
Tally = dict[str, Counter[tuple[str, str | None]]]


def tally(workspace: Workspace, run_id: str | None = None) -> Tally:
    """How the current units ended. Given a run, what it took over from earlier ones counts as `reused`."""
    rows = workspace.query("SELECT stage, status, reason, run_id, count(*) AS units FROM outcomes GROUP BY ALL")
    counts: Tally = {stage: Counter() for stage in workspace.manifest.plan_digests}
    for row in rows.to_pylist():
        if row["stage"] in counts:
            counts[row["stage"]][_ending(row, run_id or row["run_id"])] += row["units"]
    return counts


def _ending(outcome: Row, run_id: str) -> tuple[str, str | None]:
    """An earlier run's failure is still a failure."""
    reused = outcome["run_id"] != run_id and outcome["status"] != "failed"
    return ("reused", None) if reused else (outcome["status"], outcome["reason"])


def standing_outcomes(workspace: Workspace, keys: Collection[str], run_id: str, retry_failed: bool) -> dict[str, Row]:
    """By key, without an earlier run's failures that are worth another try."""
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


class Planner:
    def __init__(
        self, workspace: Workspace, run_id: str, digests: Mapping[str, str], last_stage: str, retry_failed: bool
    ) -> None:
        self._workspace = workspace
        self._run_id = run_id
        self._digests = digests
        self._last_stage = last_stage
        self._retry_failed = retry_failed
        self._met = KeySet()
        self.tally: Tally = defaultdict(Counter)
        self.has_retries = False
        """Whether a unit ended in a failure that the next build will try again."""
        self.without_outcome = 0
        """Units that their stage held back."""

    def plan(self, stage: Stage, group: Group) -> list[Unit]:
        """Publishes the plan and the outcomes that need no work. Returns the rest, if no earlier group had them."""
        plan = plan_of(stage, group)
        group.add(stage.name, plan)
        units = {unit.key: unit for units in plan.values() for unit in units}
        standing, new = self._standing(units), self._met.add(units)
        self._publish_plan(stage, group, units.keys() - standing.keys())
        for key in new & standing.keys():
            self._count(stage, standing[key])
        missing = [unit for key, unit in units.items() if key in new and key not in standing]
        known = [(unit, unit.task) for unit in missing if isinstance(unit.task, Outcome)]
        self._workspace.publish(self._run_id, stage.name, known)
        for _, end in known:
            ending = {"status": end.status, "reason": end.reason, "retryable": end.retryable, "run_id": self._run_id}
            self._count(stage, ending)
        return [unit for unit in missing if not isinstance(unit.task, Outcome)]

    def count_done(self, stage: Stage, keys: Collection[str]) -> None:
        """For the units that `plan` returned, once the workers have had their turn."""
        standing = self._standing(keys)
        self.without_outcome += len(keys) - len(standing)
        for outcome in standing.values():
            self._count(stage, outcome)

    def leave_unanswered_posts(self, stage: Stage, group: Group) -> None:
        """A post that the cap held back goes no further, since what it has would pass for all there is to find."""
        keys = group.keys[stage.name]
        standing = self._standing({key for post_keys in keys.values() for key in post_keys})
        group.posts = [post for post in group.posts if all(key in standing for key in keys[post["post_id"]])]

    def _standing(self, keys: Collection[str]) -> dict[str, Row]:
        return standing_outcomes(self._workspace, keys, self._run_id, self._retry_failed) if keys else {}

    def _count(self, stage: Stage, outcome: Row) -> None:
        self.has_retries |= bool(outcome["status"] == "failed" and outcome["retryable"])
        self.tally[stage.name][_ending(outcome, self._run_id)] += 1

    def _publish_plan(self, stage: Stage, group: Group, missing: set[str]) -> None:
        """A post whose rows are about to change is no longer done, so its plan for the last stage is withdrawn."""
        planned, last = group.keys[stage.name], self._last_stage
        query = f"""SELECT post_id, stage, content_id, units FROM latest_plans
            SEMI JOIN plan_digests USING (stage, basis)
            WHERE units IS NOT NULL AND stage IN ('{stage.name}', '{last}')"""
        found = self._workspace.query(query, about={"post_id": planned}).to_pylist()
        stored = {(row["post_id"], row["content_id"], row["stage"]): row["units"] for row in found}
        rows = []
        for post in group.posts:
            post_id, content_id = post["post_id"], post["content_id"]
            keys, owner = list(dict.fromkeys(planned[post_id])), {"post_id": post_id, "content_id": content_id}
            if changed := stored.get((post_id, content_id, stage.name)) != keys:
                rows.append({**owner, "stage": stage.name, "basis": self._digests[stage.name], "units": keys})
            if stage.name != last and (post_id, content_id, last) in stored and (changed or missing & {*keys}):
                rows.append({**owner, "stage": last, "basis": self._digests[last], "units": None})
        if rows:
            self._workspace.append(self._run_id, "plans", rows)
