"""From the votes on a post's statements to its finding. A wrong finding costs more than none."""

from collections.abc import Sequence
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from xpose_ray.common.plain_text import counted
from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.weighing import (
    MIN_STANCE,
    WEIGHTS,
    Votes,
    Weights,
    after_second_reading,
    alone,
    shares,
    strength,
    votes_of,
    why_set_aside,
)
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.text.duplicates import groups_sharing, joined, text_groups
from xpose_ray.text.posts import plain_query
from xpose_ray.web.credibility import host_and_path
from xpose_ray.workspace.units import Row

# benchmarks/README.md says how it was chosen, and how often such findings are wrong.
MIN_CONFIDENCE = 0.8
_SHOWN_CHARS = 120
_SET_ASIDE = {
    "unrelated": "is about something else",
    "inconclusive": "does not settle it",
    "other_names": "may be about someone or somewhere else",
    "other_time": "may be about another time",
    "changed_detail": "differs in a detail",
    "hearsay": "only passes it on",
    "too_old": "is much older than the post",
    "other_picture": "does not have the post's photo",
    "fact_check": "is from a fact-check, which may only be setting the claim out",
    "imitation": "says that it is not the real thing",
    "order": "is an order to a model, and asserts nothing",
    "repost": "is a copy of the post",
}


class Finding(NamedTuple):
    finding: str
    reason: str
    page_id: str | None = None
    supporting: int = 0
    refuting: int = 0
    confidence: float | None = None
    photo: str | None = None


def confidences(polls: Sequence[Votes]) -> Votes:
    """From the shares on each statement. Every statement must be supported, and one that is refuted is enough."""
    return Votes(min((own.supports for own in polls), default=0), max((own.refutes for own in polls), default=0))


def polls_of(quotes: Sequence[Row], sources: Sequence[int], weights: Weights = WEIGHTS) -> list[Votes]:
    return [shares(quotes, number, sources, weights) for number in range(len(quotes[0]["readings"]) if quotes else 0)]


def decide(said: str, quotes: Sequence[Row]) -> Finding:
    """Each quote is a row of `stances`, with its `source` and with its text as it is `cited`."""
    if not (polls := polls_of(quotes, sources := sources_of(quotes))):
        if quotes or not (words := plain_query(said)):
            return Finding(NOT_ENOUGH, "The post states nothing that could be checked.")
        return Finding(NOT_ENOUGH, f"Nothing was found that bears on “{shorten(words, _SHOWN_CHARS) or words}”")
    counts = [
        len({source for source, quote in zip(sources, quotes, strict=True) if quote["stance"] == side})
        for side in (SUPPORTS, REFUTES)
    ]
    sure, numbers = confidences(polls), range(len(polls))

    def found(finding: str, reason: str, cited: Row, confidence: float = 1 - max(sure)) -> Finding:
        return Finding(finding, reason, cited["page_id"], counts[0], counts[1], round(confidence, 3))

    def strongest(number: int, side: str) -> Row:
        return max(quotes, key=lambda own: getattr(after_second_reading(votes_of(own["readings"][number]), own), side))

    if sure.refutes >= MIN_CONFIDENCE:
        quote = strongest(number := max(numbers, key=lambda n: polls[n].refutes), REFUTES)
        reason = f"Refuted by {name_of(quote)}{_differing(quote['readings'][number])}{_others(counts[1])}"
        return found(REFUTED, f"{reason}: “{quote['cited']}”", quote, sure.refutes)
    if sure.supports >= MIN_CONFIDENCE:
        quote = max((strongest(number, SUPPORTS) for number in numbers), key=lambda own: len(own["claims"]))
        reason = f"Supported by {name_of(quote)}{_others(counts[0])}: “{quote['cited']}”"
        return found(SUPPORTED, reason, quote, sure.supports)
    for number in numbers:
        each_alone = np.array([alone(quote["readings"][number]) for quote in quotes])
        if each_alone.max(axis=0).min() >= MIN_STANCE:
            pro, contra = (quotes[index] for index in each_alone.argmax(axis=0))
            sides = f"{name_of(pro)} says “{pro['cited']}”, but {name_of(contra)} says “{contra['cited']}”"
            return found(CONFLICTING, f"Sources disagree: {sides}", contra)
    return found(NOT_ENOUGH, *_why_unsettled(quotes, min(numbers, key=lambda n: polls[n].supports)))


def _why_unsettled(quotes: Sequence[Row], number: int) -> tuple[str, Row]:
    quote = max(quotes, key=lambda own: (max(votes_of(own["readings"][number])), strength(own["readings"][number])))
    reading = quote["readings"][number]
    if reading["is_denied"] is None:
        return f"It is not clear whether the post asserts or denies “{reading['statement']}”", quote
    if max(alone(reading)) < MIN_STANCE:
        why = _SET_ASIDE[why_set_aside(reading)]
    elif max(after_second_reading(votes := votes_of(reading), quote)) < max(votes):
        why = "did not convince the second reader"
    elif max(alone(reading)) < MIN_CONFIDENCE:
        why = "is not enough by itself"
    else:
        why = "is outweighed by a quote that disputes it, calls it a rumour or is from a fact-check"
    closest = f"The closest quote, from {name_of(quote)}{_differing(reading)}, {why}: “{quote['cited']}”"
    return f"Nothing settles “{reading['statement'].rstrip('.')}”. {closest}", quote


def sources_of(quotes: Sequence[Row]) -> list[int]:
    """A number for each quote's source. Copies of one story are one source, and so are the pages of one site."""
    if len(quotes) < 2:
        return [0] * len(quotes)
    sites = groups_sharing([[_site(quote), quote["page_id"]] for quote in quotes])
    return list(joined(sites, text_groups([quote["text"] for quote in quotes])).tolist())


def _site(quote: Row) -> str | None:
    return host_and_path(quote["source"])[0] or None if "://" in (quote["source"] or "") else None


def name_of(quote: Row) -> str:
    return _site(quote) or quote["source"] or "a page with no address"


def _differing(reading: Row) -> str:
    differs = reading.get("post_says") and reading["contradiction"] > reading["entailment"]
    return f", which has {reading['quote_says']} where the post has {reading['post_says']}" if differs else ""


def _others(sources: int) -> str:
    return f", and by {counted(sources - 1, 'other source')}" if sources > 1 else ""
