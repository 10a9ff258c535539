"""From the measurements of a post's quotes to its finding. A wrong finding costs more than none.

Each independent source votes for or against a statement, and one more vote always says that the evidence is not enough.
A side's confidence is its share of the votes. `python -m benchmarks.findings_fit` makes the weights.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from xpose_ray.common.plain_text import counted
from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.stances import DOUBTS, NEUTRAL, REFUTES, SUPPORTS
from xpose_ray.text.duplicates import groups_sharing, joined, text_groups
from xpose_ray.text.posts import plain_query
from xpose_ray.web.credibility import host_and_path
from xpose_ray.workspace.units import Row

Weights = Mapping[str, Mapping[str, float]]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
WEIGHTS: Weights = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
# A quote votes for a side that the model finds likelier than not, and takes that side if it would win by itself.
MIN_STANCE = 0.5
# What a vote is multiplied by if the second reader comes to something else, and if it cites the quote for that side.
DISPUTED, CITED = 0.02, 2
# Many pages repeat a rumour as fact, so a source that treats it as a rumour has this many votes against support.
RUMOUR = 30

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


class Votes(NamedTuple):
    supports: float = 0
    refutes: float = 0


def votes_of(reading: Row, weights: Weights = WEIGHTS) -> Votes:
    if not _counts(reading):
        return Votes()

    def vote(side: str, probability: float, echo: float) -> float:
        if probability < MIN_STANCE:
            return 0
        own = weights[side]
        odds = math.exp(own["base"] + sum(own.get(name, 0) * reading[name] for name in DOUBTS))
        vouched = 1 - reading["hearsay"] * echo
        return float(odds * probability ** own["score"] * vouched ** own["vouched"])

    supports = 0 if reading["cannot_vouch"] else vote(SUPPORTS, reading["entailment"], reading["echo"])
    return _on_the_post(reading, supports, vote(REFUTES, reading["contradiction"], 1 - reading["echo"]))


def after_second_reading(votes: Votes, quote: Row) -> Votes:
    """It scales the first reader's votes, and so makes none where that reader saw nothing."""
    if not quote.get("answer"):
        return votes
    factors = {quote["answer"]: CITED if quote["is_cited"] else 1}
    return Votes(votes.supports * factors.get(SUPPORTED, DISPUTED), votes.refutes * factors.get(REFUTED, DISPUTED))


def shares(quotes: Sequence[Row], number: int, sources: Sequence[int], weights: Weights = WEIGHTS) -> Votes:
    """The confidence of each side, on the post's statement of that number. A source has its strongest vote on each."""
    by_source = defaultdict(list)
    for source, quote in zip(sources, quotes, strict=True):
        if _counts(reading := quote["readings"][number]):
            votes = votes_of(reading, weights)
            is_doubted = reading["cannot_vouch"] in ("fact_check", "imitation")
            rumour = 1 if is_doubted else reading["hearsay"] ** 2 * reading["echo"]
            # A source that the second reader disputes still stands against the other side.
            opposing = np.add(votes[::-1], _on_the_post(reading, RUMOUR * rumour, 0))
            by_source[source].append(np.array([after_second_reading(votes, quote), opposing]))
    won, against = sum((np.max(own, axis=0) for own in by_source.values()), np.zeros((2, 2)))
    return Votes(*(won / (1 + won + against)).tolist())


def alone(reading: Row) -> Votes:
    """The shares if the first reader had this quote and no other."""
    return shares([{"readings": [reading]}], 0, [0])


def stance_of(readings: Sequence[Row]) -> Row:
    """The columns of `stances` that follow from a quote's `readings`."""
    each_alone = [(alone(reading), reading) for reading in readings]
    for side in (REFUTES, SUPPORTS):
        won = [(getattr(own, side), reading) for own, reading in each_alone if getattr(own, side) >= MIN_STANCE]
        if won:
            confidence, best = max(won, key=lambda each: each[0])
            row = {"stance": side, "confidence": confidence, "claims": [reading["statement"] for _, reading in won]}
            return row | {name: best.get(name) for name in ("post_says", "quote_says") if side == REFUTES}
    closest = max(readings, key=strength, default=None)
    return {"stance": NEUTRAL, "claims": [], "set_aside": why_set_aside(closest) if closest else "no_statement"}


def strength(reading: Row) -> float:
    """How strongly the inference model took either side."""
    return -1 if reading.get("unread") else max(reading["entailment"], reading["contradiction"])


def why_set_aside(reading: Row) -> str:
    """A code: the doubt that cost its vote most, if the inference model did take a side."""
    if reading.get("unread"):
        return str(reading["unread"])
    if reading["is_denied"] is None or strength(reading) < MIN_STANCE:
        return "inconclusive"
    side = SUPPORTS if reading["entailment"] > reading["contradiction"] else REFUTES
    if reading["hearsay"] >= MIN_STANCE:
        return "hearsay"
    costs = {name: WEIGHTS[side].get(name, 0) * reading[name] for name in DOUBTS}
    costliest = min(costs, key=costs.__getitem__) if min(costs.values()) < 0 else "inconclusive"
    return (side == SUPPORTS and reading["cannot_vouch"]) or costliest


def _counts(reading: Row) -> bool:
    return not reading.get("unread") and reading["is_denied"] is not None


def _on_the_post(reading: Row, supports: float, refutes: float) -> Votes:
    """The post asserts the opposite of a rumour that it denies."""
    return Votes(refutes, supports) if reading["is_denied"] else Votes(supports, refutes)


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
