"""Findings: one unit for each post. They need no model, so each is known as it is planned."""

from collections.abc import Sequence

from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings import NOT_ENOUGH
from xpose_ray.evidence.findings.deciding import Finding, decide
from xpose_ray.evidence.image_text.stage import statements
from xpose_ray.settings import StageSettings
from xpose_ray.text.posts import claims_of
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit

# Part of the recipe: raise it when a change to the rule should redo stored findings.
FINDINGS_VERSION = 1
STANCE_COLUMNS = ("page_id", "text", "stance", "confidence", "claims", "post_says", "quote_says")


class FindingsStage(Stage):
    name = "findings"
    reads = ("image_text", "stances")

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, StageSettings())
        self.recipe = digest(self.name, FINDINGS_VERSION)
        self.summary = "what each post's quotes come to"

    def plan(self, group: Group) -> Plan:
        stances, failed = group.rows("stances", "stances", STANCE_COLUMNS), self._failed_stages(group)
        plan = {}
        for post_id, said in statements(group).items():
            known = {(quote.page_id, quote.text): quote._asdict() for quote in group.memo["stances"][post_id]}
            finding = decide(claims_of(said), [known[row["page_id"], row["text"]] | row for row in stances[post_id]])
            # A quote that could not be weighed may be the one that says otherwise.
            if "stances" in failed[post_id] or (failed[post_id] and not finding.page_id):
                finding = Finding(NOT_ENOUGH, "A step failed for this post, so some of its evidence is not known.")
            outcome = Outcome.ok(findings=[{"post_id": post_id, **finding._asdict()}])
            plan[post_id] = [self.unit(post_id, [post_id, finding], outcome)]
        return plan

    def _failed_stages(self, group: Group) -> dict[str, set[str]]:
        keys = {key for plan in group.keys.values() for own in plan.values() for key in own}
        failed = set(self.workspace.current("failures", ["key"], keys=keys)["key"].to_pylist())
        return {
            post_id: {stage for stage, plan in group.keys.items() if not failed.isdisjoint(plan.get(post_id, ()))}
            for post_id in group.about["post_id"]
        }

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        return [unit.task for unit in units]
