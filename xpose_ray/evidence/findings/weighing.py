"""The fitted function that turns measurements into votes, and votes into confidence.

Each independent source votes for or against a statement, and one more vote always says that the evidence is not enough.
A side's confidence is its share of the votes. `python -m benchmarks.findings_fit` makes the weights.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xpose_ray.evidence.findings import REFUTED, SUPPORTED
from xpose_ray.evidence.stances import DOUBTS, NEUTRAL, REFUTES, SUPPORTS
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
