"""From the votes on a post's statements to its finding. A wrong finding costs more than none."""

from collections.abc import Sequence
from textwrap import shorten
from typing import NamedTuple

from xpose_ray.common.plain_text import counted
from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.weighing import (
    MIN_STANCE,
    WEIGHTS,
    Votes,
    Weights,
    after_second_reading,
    pooled,
    strength,
    votes_of,
    why_set_aside,
)
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.text.duplicates import groups_sharing, joined, text_groups
from xpose_ray.text.posts import plain_query
from xpose_ray.web.credibility import host_and_path
from xpose_ray.workspace.units import Row

# The confidence that each finding needs. docs/findings.md gives the error rate that they were set for.
MIN_SUPPORTED, MIN_REFUTED = 0.9, 0.8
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


class Poll:
    """The votes of all quotes on one statement."""

    def __init__(self, quotes: Sequence[Row], number: int, sources: Sequence[int], weights: Weights) -> None:
        self.readings = [(quote, quote["readings"][number]) for quote in quotes]
        self.votes = [votes_of(*each, weights) for each in self.readings]
        first = pooled(self.votes, sources)
        both = pooled(list(map(after_second_reading, self.votes, quotes)), sources)
        # A source that the second reader disputes still stands against the other side.
        self.shares = Votes(
            Votes(both.supports, first.refutes).shares.supports, Votes(first.supports, both.refutes).shares.refutes
        )
        self.statement, self.is_denied = (self.readings[0][1][name] for name in ("statement", "is_denied"))

    def strongest(self, side: str) -> tuple[Row, Row]:
        votes = [after_second_reading(own, quote) for own, (quote, _) in zip(self.votes, self.readings, strict=True)]
        return max(zip(self.readings, votes, strict=True), key=lambda each: getattr(each[1], side))[0]


def polls_of(quotes: Sequence[Row], sources: Sequence[int], weights: Weights = WEIGHTS) -> list[Poll]:
    return [Poll(quotes, number, sources, weights) for number in range(len(quotes[0]["readings"]) if quotes else 0)]


def confidences(polls: Sequence[Poll]) -> Votes:
    """Every statement must be supported, and one that is refuted is enough."""
    shares = [poll.shares for poll in polls] or [Votes()]
    return Votes(min(each.supports for each in shares), max(each.refutes for each in shares))


def decide(said: str, quotes: Sequence[Row]) -> Finding:
    """Each quote is a row of `stances`, with the fields of its `Quote`."""
    if not (polls := polls_of(quotes, sources := sources_of(quotes))):
        if quotes or not (words := plain_query(said)):
            return Finding(NOT_ENOUGH, "The post states nothing that could be checked.")
        return Finding(NOT_ENOUGH, f"Nothing was found that bears on “{shorten(words, _SHOWN_CHARS) or words}”")
    counts = [
        len({source for source, quote in zip(sources, quotes, strict=True) if quote["stance"] == side})
        for side in (SUPPORTS, REFUTES)
    ]
    sure = confidences(polls)

    def found(finding: str, reason: str, cited: Row, confidence: float = 1 - max(sure)) -> Finding:
        return Finding(finding, reason, cited["page_id"], counts[0], counts[1], round(confidence, 3))

    if sure.refutes >= MIN_REFUTED:
        quote, reading = max(polls, key=lambda poll: poll.shares.refutes).strongest(REFUTES)
        reason = f"Refuted by {name_of(quote)}{_differing(reading)}{_others(counts[1])}: “{quote['cited']}”"
        return found(REFUTED, reason, quote, sure.refutes)
    weakest = min(polls, key=lambda poll: poll.shares.supports)
    if sure.supports >= MIN_SUPPORTED:
        quote = max((poll.strongest(SUPPORTS)[0] for poll in polls), key=lambda own: len(own["claims"]))
        reason = f"Supported by {name_of(quote)}{_others(counts[0])}: “{quote['cited']}”"
        return found(SUPPORTED, reason, quote, sure.supports)
    for poll in polls:
        (pro, _), (contra, _) = poll.strongest(SUPPORTS), poll.strongest(REFUTES)
        if pro is not contra and all(
            max(side) >= MIN_STANCE for side in zip(*(v.shares for v in poll.votes), strict=True)
        ):
            sides = f"{name_of(pro)} says “{pro['cited']}”, but {name_of(contra)} says “{contra['cited']}”"
            return found(CONFLICTING, f"Sources disagree: {sides}", contra)
    return found(NOT_ENOUGH, *_why_unsettled(weakest))


def _why_unsettled(poll: Poll) -> tuple[str, Row]:
    quote, reading = max(poll.readings, key=lambda each: (max(votes_of(*each)), strength(each[1])))
    if poll.is_denied is None:
        return f"It is not clear whether the post asserts or denies “{poll.statement}”", quote
    if max((votes := votes_of(quote, reading)).shares) < MIN_STANCE:
        why = _SET_ASIDE[why_set_aside(quote, reading)]
    elif max(after_second_reading(votes, quote)) < max(votes):
        why = "did not convince the second reader"
    else:
        why = "is not enough by itself"
    closest = f"The closest quote, from {name_of(quote)}{_differing(reading)}, {why}: “{quote['cited']}”"
    return f"Nothing settles “{poll.statement.rstrip('.')}”. {closest}", quote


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
