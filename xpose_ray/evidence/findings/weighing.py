"""The fitted function that turns measurements into votes, and votes into confidence.

Each independent source votes for or against a statement, and one more vote always says that the evidence is not enough.
A side's confidence is its share of all the votes. `python -m benchmarks.findings_fit` makes the weights.
"""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xpose_ray.evidence.findings import REFUTED, SUPPORTED
from xpose_ray.evidence.stances import DOUBTS, NEUTRAL, REFUTES, SUPPORTS
from xpose_ray.workspace.units import Row

Weights = Mapping[str, Mapping[str, float]]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
WEIGHTS: Weights = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
# A quote takes a side if it would win by itself.
MIN_STANCE = 0.5
# What a vote is multiplied by if the second reader comes to something else, and if it cites the quote for that side.
DISPUTED, CITED = 0.02, 2


class Votes(NamedTuple):
    supports: float = 0
    refutes: float = 0

    @property
    def shares(self) -> "Votes":
        return Votes(*(side / (1 + sum(self)) for side in self))


def votes_of(quote: Row, reading: Row, weights: Weights = WEIGHTS) -> Votes:
    """On what the post asserts, which is the opposite of a rumour that it denies."""
    if reading.get("unread") or reading["is_denied"] is None:
        return Votes()

    def vote(side: str, probability: float, echo: float) -> float:
        own = weights[side]
        odds = math.exp(own["base"] + sum(own.get(name, 0) * reading[name] for name in DOUBTS))
        vouched = 1 - reading["hearsay"] * echo
        return float(odds * probability ** own["score"] * vouched ** own["vouched"])

    supports = 0 if _cannot_vouch(quote, reading) else vote(SUPPORTS, reading["entailment"], reading["echo"])
    refutes = vote(REFUTES, reading["contradiction"], 1 - reading["echo"])
    return Votes(refutes, supports) if reading["is_denied"] else Votes(supports, refutes)


def after_second_reading(votes: Votes, quote: Row) -> Votes:
    """It scales the first reader's votes, and so makes none where that reader saw nothing."""
    if not quote.get("answer"):
        return votes
    factors = {quote["answer"]: CITED if quote["is_cited"] else 1}
    return Votes(votes.supports * factors.get(SUPPORTED, DISPUTED), votes.refutes * factors.get(REFUTED, DISPUTED))


def pooled(votes: Sequence[Votes], sources: Sequence[int]) -> Votes:
    """A source has its strongest vote on each side."""
    strongest: dict[int, Votes] = {}
    for source, own in zip(sources, votes, strict=True):
        strongest[source] = Votes(*map(max, own, strongest.get(source, own)))
    return Votes(*map(sum, zip(*strongest.values(), strict=True)))


def stance_of(quote: Row) -> Row:
    """The columns of `stances` that follow from the quote's `readings`."""
    shares = [(votes_of(quote, reading).shares, reading) for reading in quote["readings"]]
    for side in (REFUTES, SUPPORTS):
        won = [(getattr(own, side), reading) for own, reading in shares if getattr(own, side) >= MIN_STANCE]
        if won:
            confidence, best = max(won, key=lambda each: each[0])
            row = {"stance": side, "confidence": confidence, "claims": [reading["statement"] for _, reading in won]}
            return row | {name: best.get(name) for name in ("post_says", "quote_says") if side == REFUTES}
    closest = max(quote["readings"], key=strength, default=None)
    return {"stance": NEUTRAL, "claims": [], "set_aside": why_set_aside(quote, closest) if closest else "no_statement"}


def strength(reading: Row) -> float:
    """How strongly the inference model took either side."""
    return -1 if reading.get("unread") else max(reading["entailment"], reading["contradiction"])


def why_set_aside(quote: Row, reading: Row) -> str:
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
    return (side == SUPPORTS and _cannot_vouch(quote, reading)) or costliest


def _cannot_vouch(quote: Row, reading: Row) -> str | None:
    if reading["is_of_photo"] and quote["photo"] == "other":
        return "other_picture"
    # A fact-check sets out a claim in plain words, and its verdict may be nowhere near.
    if quote["is_fact_check"]:
        return "hearsay"
    return "repost" if quote["is_repost"] else "too_old" if quote["age"] == "old" else None
