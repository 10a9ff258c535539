"""Findings: one unit for each post. They need no model, so each is known as it is planned."""

import re

from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings import NOT_ENOUGH, SUPPORTED
from xpose_ray.evidence.findings.deciding import Finding, decide
from xpose_ray.evidence.findings.other_evidence import with_fact_checks, with_origin, with_photo
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.snippets.stage import source_of
from xpose_ray.settings import StageSettings
from xpose_ray.text.posts import plain_query
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to the rule should redo stored findings.
FINDINGS_VERSION = 4
LINK_NOT_OPENED = "The post's link was not opened: `xpose check URL` or `xpose import pages URL` reads it."
_WEB_ADDRESS = re.compile(r"(?:https?://|(?<![a-z])www\.)\w", re.IGNORECASE)


class FindingsStage(Stage):
    name = "findings"
    reads = (
        *("image_texts", "image_origins", "found", "fact_check_matches", "second_readings", "quotes", "stances"),
        *("presentations", SETBACKS),
    )
    writes = ("findings",)

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, StageSettings())
        self.recipe = digest(self.name, FINDINGS_VERSION)
        self.summary = "what each post's quotes come to"

    def units_for(self, post: Row) -> list[Unit]:
        post_id, finding = post["post_id"], _finding(post)
        outcome = Outcome.ok(findings=[{"post_id": post_id, **finding._asdict()}])
        return [self.unit(post_id, [post_id, finding], outcome)]


def _quotes(post: Row) -> list[Row]:
    """The second reader's answer is for the whole post, and so also for the quotes that did not fit its prompt."""
    known = {(row["page_id"], row["text"]): row for row in post["quotes"]}
    cited = {(row["page_id"], row["text"]) for row in post["second_readings"] if row["is_cited"]}
    answer = next((row["answer"] for row in post["second_readings"]), None)
    keyed = (((row["page_id"], row["text"]), row) for row in post["stances"])
    return [known[key] | row | {"answer": answer, "is_cited": key in cited} for key, row in keyed]


def _finding(post: Row) -> Finding:
    said, quotes = statement(post), _quotes(post)
    finding = decide(said, quotes)
    # What may yet be read can say otherwise. A dead link never will be, and the other pages stand without it.
    failed = [own for own in post[SETBACKS] if own["status"] == "failed"]
    failed = [own for own in failed if own["retryable"] or own["stage"] in ("stances", "image_text") or not quotes]
    if failed:
        steps = ", ".join(sorted({f"{setback['stage']}: {setback['reason']}" for setback in failed}))
        finding = Finding(NOT_ENOUGH, f"A step failed for this post ({steps}), so some of its evidence is not known.")
    rated = with_fact_checks(finding, post["fact_check_matches"], post["posted_at"])
    # A true rating yields to a quote that disagrees, which may be among what is not known.
    finding = finding if failed and rated.finding == SUPPORTED else rated
    if finding.finding == NOT_ENOUGH and _WEB_ADDRESS.search(post["text"] or ""):
        has_more_to_say = failed or plain_query(said)
        finding = finding._replace(reason=f"{finding.reason} {LINK_NOT_OPENED}" if has_more_to_say else LINK_NOT_OPENED)
    appearances = [page | {"source": source_of(page)} for page in post["found"] if page["verified_image"]]
    finding = with_photo(finding, post, said, appearances, quotes)
    return with_origin(finding, post["image_origins"], post["presentations"])
