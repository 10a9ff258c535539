"""Findings: one unit for each post. They need no model, so each is known as it is planned."""

from collections.abc import Sequence

from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings import NOT_ENOUGH
from xpose_ray.evidence.findings.by_fact_checks import with_fact_checks
from xpose_ray.evidence.findings.by_photo import with_photo_history
from xpose_ray.evidence.findings.deciding import Finding, decide
from xpose_ray.evidence.image_text.stage import statements
from xpose_ray.settings import StageSettings
from xpose_ray.text.posts import claims_of, disowns_itself
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to the rule should redo stored findings.
FINDINGS_VERSION = 1
STANCE_COLUMNS = ("page_id", "text", "stance", "confidence", "claims", "post_says", "quote_says")
MATCH_COLUMNS = ("fact_check_url", "confident", "is_denied", "claim", "rating", "publisher", "reviewed_at")
_PAGES = "SELECT page_id, coalesce(url, imported_from) AS source, title, published_at FROM known_pages"


class FindingsStage(Stage):
    name = "findings"
    has_work_to_do = False
    reads = ("image_text", "search", "fact_checks", "stances")

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, StageSettings())
        self.recipe = digest(self.name, FINDINGS_VERSION)
        self.summary = "what each post's quotes come to"

    def plan(self, group: Group) -> Plan:
        stances, failed = group.rows("stances", "stances", STANCE_COLUMNS), self._failed_stages(group)
        matches = group.rows("fact_checks", "fact_check_matches", MATCH_COLUMNS)
        appearances, said, plan = self._appearances(group), statements(group), {}
        for post_id, post in zip(group.about["post_id"], group.posts, strict=True):
            claims = claims_of(said[post_id])
            known = {(quote.page_id, quote.text): quote._asdict() for quote in group.memo["stances"][post_id]}
            finding = decide(claims, [known[row["page_id"], row["text"]] | row for row in stances[post_id]])
            if finding.page_id and disowns_itself(said[post_id]):
                finding = Finding(
                    NOT_ENOUGH, "The post seems to deny what it repeats, so its quotes were not summed up."
                )
            # A quote that could not be weighed, or an image that could not be read, may say otherwise.
            if failed[post_id] & {"stances", "image_text"} or (failed[post_id] and not finding.page_id):
                finding = Finding(NOT_ENOUGH, "A step failed for this post, so some of its evidence is not known.")
            finding = with_fact_checks(finding, claims, matches[post_id], post["posted_at"])
            finding = with_photo_history(finding, post, said[post_id], appearances[post_id])
            outcome = Outcome.ok(findings=[{"post_id": post_id, **finding._asdict()}])
            plan[post_id] = [self.unit(post_id, [post_id, finding], outcome)]
        return plan

    def _appearances(self, group: Group) -> dict[str, list[Row]]:
        hits = group.rows("search", "hits", ["page_id", "regions"])
        verified = {post_id: [hit["page_id"] for hit in own if hit["regions"]] for post_id, own in hits.items()}
        about = {"page_id": {page_id for own in verified.values() for page_id in own}}
        pages = {row["page_id"]: row for row in self.workspace.query(_PAGES, about=about).to_pylist()}
        return {post_id: [pages[page_id] for page_id in own] for post_id, own in verified.items()}

    def _failed_stages(self, group: Group) -> dict[str, set[str]]:
        keys = {key for plan in group.keys.values() for own in plan.values() for key in own}
        failed = set(self.workspace.current("failures", ["key"], keys=keys)["key"].to_pylist())
        return {
            post_id: {stage for stage, plan in group.keys.items() if not failed.isdisjoint(plan.get(post_id, ()))}
            for post_id in group.about["post_id"]
        }

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        return [unit.task for unit in units]
