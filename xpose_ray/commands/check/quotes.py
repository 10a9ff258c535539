"""The quotes that `check` shows for a post: those that the model read, and those that were kept from it."""

from collections.abc import Sequence

from xpose_ray.assessing.assessment import distinct
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.view import MAX_TEXT_CHARS, visible_evidence
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.evidence.texts import Citations
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.units import Row

UNFILTERED = {
    "data": {
        "evidence": "excerpts",
        "past_only": False,
        **dict.fromkeys(("later_pages", "fact_checks", "copies", "other_languages"), True),
    }
}
_NO_STANCE = {"stance": None, "confidence": None}
_STANCES = "SELECT post_id, page_id, text, stance, confidence FROM stances"
_SOURCES = """
    SELECT page_id, coalesce(url, imported_from) AS source, published_at FROM pages SEMI JOIN cited USING (page_id)"""


def quotes_of(workspace: Workspace, config: Config, verdicts: Sequence[Row]) -> dict[str, list[Row]]:
    """By post id."""
    post_ids = [verdict["post_id"] for verdict in verdicts]
    found = visible_evidence(workspace, with_overrides(config, UNFILTERED), post_ids)
    quotes = {verdict["post_id"]: _in_order(verdict["excerpts"], found[verdict["post_id"]]) for verdict in verdicts}
    stances = {
        (row.pop("post_id"), row.pop("page_id"), row.pop("text")[:MAX_TEXT_CHARS]): row
        for row in workspace.query(_STANCES, about={"post_id": post_ids}).to_pylist()
    }
    findings = workspace.query("SELECT post_id, page_id FROM findings", about={"post_id": post_ids}).to_pylist()
    deciding = {row["post_id"]: row["page_id"] for row in findings}
    for post_id, own in quotes.items():
        weighed = [quote | stances.get((post_id, quote["page_id"], quote["text"]), _NO_STANCE) for quote in own]
        own[:] = _deciding_first(weighed, deciding.get(post_id))
    cited = string_table(page_id=[quote["page_id"] for own in quotes.values() for quote in own])
    sources = {row["page_id"]: row for row in workspace.query(_SOURCES, cited=cited).to_pylist()}
    citations = Citations(workspace, post_ids)
    return {
        post_id: [citations.added_to(quote) | sources[quote["page_id"]] for quote in own]
        for post_id, own in quotes.items()
    }


def _in_order(read: Sequence[Row], found: Sequence[Row]) -> list[Row]:
    """Only the first few are shown, so a fact-check that the model did not read goes before what it did."""
    was_read = {(item["page_id"], item["text"]) for item in read}
    unread = [item for item in distinct(found) if (item["page_id"], item["text"]) not in was_read]
    leading = [item for item in unread if item["is_fact_check"]][:1]

    def shown(items: Sequence[Row]) -> list[Row]:
        return [{name: item[name] for name in ("page_id", "route", "text")} | {"influence": None} for item in items]

    return [*shown(leading), *read, *shown([item for item in unread if item not in leading])]


def _deciding_first(quotes: Sequence[Row], cited_page: str | None) -> list[Row]:
    """The page that the finding cites leads, and the surest quote of each side follows."""
    surest = sorted(quotes, key=lambda quote: (quote["page_id"] != cited_page, -(quote["confidence"] or 0)))
    leading = [quote for quote in surest[:1] if quote["page_id"] == cited_page]
    for side in (REFUTES, SUPPORTS):
        leading += [quote for quote in [own for own in surest if own["stance"] == side][:1] if quote not in leading]
    return [*leading, *(quote for quote in quotes if quote not in leading)]
