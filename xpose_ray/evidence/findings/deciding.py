"""The rule by which stances become a finding. A wrong finding costs more than none, so doubt gives `not_enough`."""

from collections.abc import Sequence
from typing import NamedTuple

from xpose_ray.common.plain_text import counted
from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.text.duplicates import groups_sharing, joined, text_groups
from xpose_ray.web.credibility import host_and_path
from xpose_ray.workspace.units import Row


class Finding(NamedTuple):
    finding: str
    reason: str
    page_id: str | None = None
    supporting: int = 0
    refuting: int = 0


def decide(claims: Sequence[str], quotes: Sequence[Row]) -> Finding:
    """Each quote is a row of `stances`, with its `cited` text and its `source`."""
    ranked = sorted(quotes, key=lambda quote: -(quote["confidence"] or 1))
    pro, contra = ([quote for quote in ranked if quote["stance"] == side] for side in (SUPPORTS, REFUTES))
    supported = {claim for quote in pro for claim in quote["claims"]}
    counts = _sources(pro), _sources(contra)

    def found(finding: str, reason: str, deciding: Row) -> Finding:
        return Finding(finding, reason, deciding["page_id"], *counts)

    # A post that is true in one sentence and false in another is refuted. Sources conflict only over one sentence.
    if unopposed := [quote for quote in contra if not quote["claims"] or set(quote["claims"]) - supported]:
        best = unopposed[0]
        if best["claims"] or not pro:
            differs = f", which has {best['quote_says']} where the post has {best['post_says']}"
            detail = differs if best["post_says"] else ""
            return found(REFUTED, f"Refuted by {name_of(best)}{detail}{_others(counts[1])}: “{best['cited']}”", best)
    if contra:
        against = contra[0]
        favour = next((quote for quote in pro if set(quote["claims"]) & set(against["claims"])), pro[0])
        sides = f"{name_of(favour)} says “{favour['cited']}”, but {name_of(against)} says “{against['cited']}”"
        return found(CONFLICTING, f"Sources disagree: {sides}", against)
    if pro:
        best = max(pro, key=lambda quote: len(quote["claims"]))
        if unconfirmed := [claim for claim in claims if claim not in supported]:
            part = f"{name_of(best)} supports only a part of the post: “{best['cited']}”"
            return found(NOT_ENOUGH, f"Nothing confirms “{unconfirmed[0]}”, and {part}", best)
        return found(SUPPORTED, f"Supported by {name_of(best)}{_others(counts[0])}: “{best['cited']}”", best)
    if quotes:
        return Finding(NOT_ENOUGH, "No quote clearly supports or refutes the post.")
    return Finding(
        NOT_ENOUGH, "Nothing that bears on the post was found." if claims else "No claim was found to check."
    )


def _sources(quotes: Sequence[Row]) -> int:
    """Copies of one story are one source, and so are the pages of one site."""
    if len(quotes) < 2:
        return len(quotes)
    sites = groups_sharing([[_site(quote), quote["page_id"]] for quote in quotes])
    return len(set(joined(sites, text_groups([quote["text"] for quote in quotes])).tolist()))


def _site(quote: Row) -> str | None:
    return host_and_path(quote["source"])[0] or None if "://" in (quote["source"] or "") else None


def name_of(quote: Row) -> str:
    return _site(quote) or quote["source"] or "a page with no address"


def _others(sources: int) -> str:
    return f", and by {counted(sources - 1, 'other source')}" if sources > 1 else ""
