"""Findings: one unit for each post. They need no model, so each is known as it is planned."""

from collections.abc import Sequence

from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings import NOT_ENOUGH
from xpose_ray.evidence.findings.by_fact_checks import with_fact_checks
from xpose_ray.evidence.findings.by_photo import with_photo_history
from xpose_ray.evidence.findings.deciding import Finding, decide
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.snippets.stage import source_of
from xpose_ray.settings import StageSettings
from xpose_ray.text.posts import claims_of, disowns_itself
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row

# Part of the recipe: raise it when a change to the rule should redo stored findings.
FINDINGS_VERSION = 1


class FindingsStage(Stage):
    name = "findings"
    reads = ("image_texts", "found", "fact_check_matches", "quotes", "stances", SETBACKS)
    writes = ("findings",)

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, StageSettings())
        self.recipe = digest(self.name, FINDINGS_VERSION)
        self.summary = "what each post's quotes come to"

    def plan(self, posts: Sequence[Row]) -> Plan:
        plan = {}
        for post in posts:
            post_id, finding = post["post_id"], _finding(post)
            outcome = Outcome.ok(findings=[{"post_id": post_id, **finding._asdict()}])
            plan[post_id] = [self.unit(post_id, [post_id, finding], outcome)]
        return plan


def _finding(post: Row) -> Finding:
    claims = claims_of(said := statement(post))
    known = {(quote["page_id"], quote["text"]): quote for quote in post["quotes"]}
    finding = decide(claims, [known[row["page_id"], row["text"]] | row for row in post["stances"]])
    if finding.page_id and disowns_itself(said):
        finding = Finding(NOT_ENOUGH, "The post seems to deny what it repeats, so its quotes were not summed up.")
    failed = {setback["stage"] for setback in post[SETBACKS] if setback["status"] == "failed"}
    # A quote that could not be weighed, or an image that could not be read, may say otherwise.
    if failed & {"stances", "image_text"} or (failed and not finding.page_id):
        finding = Finding(NOT_ENOUGH, "A step failed for this post, so some of its evidence is not known.")
    finding = with_fact_checks(finding, claims, post["fact_check_matches"], post["posted_at"])
    appearances = [page | {"source": source_of(page)} for page in post["found"] if page["verified_image"]]
    return with_photo_history(finding, post, said, appearances)
