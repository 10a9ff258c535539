"""Fits the weights of the findings: python -m benchmarks.findings_fit

The weights come only from sets whose terms allow it. Retrieved evidence, whose terms do not, sets two thresholds.
"""

import argparse
import csv
import json
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize

import xpose_ray
from benchmarks.claim_sets import (
    DEFAULT_FOLDER,
    OWN_FOLDER,
    ClaimSet,
    everyday,
    pages_of,
    retrieved,
    rumour_pages,
    with_own_evidence,
)
from xpose_ray.engine.stage import grouped
from xpose_ray.evidence.findings import REFUTED, SUPPORTED, deciding
from xpose_ray.evidence.findings.deciding import (
    WEIGHTS_FILE,
    Weights,
    confidences,
    decide,
    polls_of,
    sources_of,
    stance_of,
)
from xpose_ray.evidence.stances import DOUBTS
from xpose_ray.workspace.units import Row

# Where the fit starts, and what it is drawn back to where the cases say little.
_SIDE = {"base": 4.0, "score": 4.0, "vouched": 4.0, **dict.fromkeys(DOUBTS, -2.0), "changed_detail": -3.0}
PRIOR: Weights = {
    "supports": _SIDE,
    # A changed detail is no reason to doubt a contradiction.
    "refutes": {name: weight for name, weight in _SIDE.items() if name != "changed_detail"},
}
PENALTY = 0.5
# A doubt can only weaken a vote. So must a page that does not vouch for its sentence.
BOUNDS: dict[str, tuple[float | None, float | None]] = {
    # With a lower power, a side that the model finds barely likelier than not would decide a post.
    "score": (4, None),
    "vouched": (2, None),
    **dict.fromkeys(DOUBTS, (None, 0)),
}
# These sets take their evidence to be true. One real page is not, so alone it may give a confidence of 0.98 at most.
BOUNDS["base"] = (None, 4)
# The sets have few changed figures that the model overlooks, and one such page must not support a post by itself.
BOUNDS["changed_detail"] = (None, -3)
# The labels of every set have mistakes, and none should pull on the weights without bound.
LABEL_NOISE = 0.02


class Case(NamedTuple):
    label: str
    quotes: list[Row]
    sources: list[int]


def own_cases(data: Path, tuning: bool, count: int) -> ClaimSet:
    """Model-written and model-labelled, of the kinds that a real search finds."""
    with (OWN_FOLDER / "cases.csv").open(encoding="utf-8", newline="") as lines:
        claims = [{"id": f"case-{number}", **row} for number, row in enumerate(csv.DictReader(lines))][:count]
    for claim in claims:
        texts = enumerate(claim["pages"].split(" | "))
        claim["evidence"] = [{"url": f"https://{claim['id']}-{n}.example/", "text": text} for n, text in texts]
    return ClaimSet(claims, pages_of(claims, tied=True))


FITTED_ON = [
    (own_cases, 200),
    (everyday, 120),
    (with_own_evidence("vitaminc"), 60),
    (with_own_evidence("check-covid"), 30),
    (with_own_evidence("ans-stance"), 60),
    (with_own_evidence("factores"), 30),
]
ALSO_ABLATED = [(retrieved, 120), (rumour_pages, 120)]


def cases_of(claim_set: ClaimSet) -> list[Case]:
    with tempfile.TemporaryDirectory() as scratch:
        posts = claim_set.check(Path(scratch))
        stances = grouped(xpose_ray.read("stances", f"{scratch}/work").to_pylist(), "post_id")
    cases = []
    for claim, post in zip(claim_set.claims, posts, strict=True):
        sources = {quote["page_id"]: quote["source"] for quote in post["excerpts"]}
        quotes = [row | {"source": sources.get(row["page_id"]), "cited": ""} for row in stances[post["post_id"]]]
        cases.append(Case(claim["label"], quotes, sources_of(quotes)))
    return cases


def loss(cases: Sequence[Case], weights: Weights) -> float:
    total = 0.0
    for case in cases:
        supported, refuted = confidences(polls_of(case.quotes, case.sources, weights))
        chance = {SUPPORTED: supported, REFUTED: refuted}.get(case.label, 1 - supported - refuted)
        total -= math.log(max(chance, 0) + LABEL_NOISE)
    return total


def fit(cases: Sequence[Case]) -> Weights:
    names = [(side, name) for side, own in PRIOR.items() for name in own]
    start = np.array([PRIOR[side][name] for side, name in names])
    bounds = [BOUNDS.get(name, (None, None)) for _, name in names]

    def weights_of(values: np.ndarray) -> Weights:
        found = dict(zip(names, values.tolist(), strict=True))
        return {side: {name: found[side, name] for name in own} for side, own in PRIOR.items()}

    def penalised(values: np.ndarray) -> float:
        return loss(cases, weights_of(values)) + PENALTY * float(np.square(values - start).sum())

    return weights_of(minimize(penalised, start, bounds=bounds, options={"ftol": 1e-6}).x.round(2) + 0.0)


def counts(cases: Sequence[Case], without: str | None = None) -> dict[str, int]:
    """Right and wrong findings with the package's weights, if that measurement were always 0."""
    found = []
    for case in cases:
        nothing = {without: 0} if without else {}
        quotes = [own | {"readings": [each | nothing for each in own["readings"]]} for own in case.quotes]
        found.append((decide("", [own | stance_of(own["readings"]) for own in quotes]).finding, case.label))
    decided = [finding == label for finding, label in found if finding in (SUPPORTED, REFUTED)]
    return {"right": sum(decided), "wrong": len(decided) - sum(decided)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--write", action="store_true", help="replace the weights that the package has")
    parser.add_argument("--ablation", action="store_true", help="say what each measurement is worth")
    given = parser.parse_args()
    cases = [case for read, count in FITTED_ON for case in cases_of(read(given.folder, True, count))]
    weights = fit(cases)
    if given.write:
        WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")
    results: Row = {"cases": len(cases), "weights": weights}
    if given.ablation:
        cases += [case for read, count in ALSO_ABLATED for case in cases_of(read(given.folder, True, count))]
        without = {name: counts(cases, name) for name in (*DOUBTS, "hearsay", "cannot_vouch")}
        with patch.object(deciding, "RUMOUR", 0):
            without["rumour"] = counts(cases)
        results["ablation"] = {"cases": len(cases), "whole": counts(cases), "without": without}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
