"""Scores the default ranker on WiCE: python -m benchmarks.excerpts ../shared/data/wice/dev.jsonl"""

import argparse
import json
import math
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from xpose_ray.evidence.excerpts import RankerSettings
from xpose_ray.evidence.excerpts.ranker.selector import Ranker
from xpose_ray.text.terms import terms


@dataclass(frozen=True)
class Claim:
    text: str
    page: list[str]
    supporting_sets: list[set[int]]
    held_out: bool
    """The weights were fitted on the dev file's lines 0, 2, 4 and so on; this is true of the others."""

    def f1(self, chosen: Collection[int]) -> float:
        """The best F1 over the supporting sets, each of which is right."""
        return max(2 * len(gold.intersection(chosen)) / (len(gold) + len(chosen)) for gold in self.supporting_sets)


def read_claims(path: Path) -> list[Claim]:
    """The claims that have a supporting set."""
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    return [
        Claim(row["claim"], row["evidence"], sets, held_out=number % 2 == 1)
        for number, row in enumerate(rows)
        if (sets := [set(indices) for indices in row["supporting_sentences"] if indices])
    ]


def bm25_top3(query: str, page: Sequence[str], k1: float = 1.5, b: float = 0.75) -> list[int]:
    sentences = [Counter(terms(sentence)) for sentence in page]
    holders = Counter(term for sentence in sentences for term in sentence)
    mean_length = fmean(sentence.total() for sentence in sentences) or 1
    idf = {term: math.log((len(page) + 1) / (holders[term] + 0.5)) for term in terms(query)}

    def score(index: int) -> float:
        counts = sentences[index]
        damping = k1 * (1 - b + b * counts.total() / mean_length)
        return sum(weight * counts[term] / (counts[term] + damping) for term, weight in idf.items())

    return sorted(range(len(page)), key=score, reverse=True)[:3]


def mean(values: Sequence[float]) -> float | None:
    return round(fmean(values), 4) if values else None


def measure(claims: Sequence[Claim], ranker: Ranker) -> dict[str, float | None]:
    started = time.perf_counter()
    chosen = ranker.select([claim.text for claim in claims], [claim.page for claim in claims])
    seconds = time.perf_counter() - started
    scores = [claim.f1(indices) for claim, indices in zip(claims, chosen, strict=True)]
    held_out = [score for claim, score in zip(claims, scores, strict=True) if claim.held_out]

    print("Pairing each held-out claim with another claim's page", flush=True)
    # Half the file away, since claims from one article may be listed together.
    others = [*claims[len(claims) // 2 :], *claims[: len(claims) // 2]]
    pairs = [
        (claim.text, other.page)
        for claim, other in zip(claims, others, strict=True)
        if claim.held_out and other.page != claim.page
    ]
    wrong = ranker.select([text for text, _ in pairs], [page for _, page in pairs])
    return {
        "f1": mean(scores),
        "claims": len(claims),
        "f1_held_out": mean(held_out),
        "claims_held_out": len(held_out),
        "f1_bm25_top3": mean([claim.f1(bm25_top3(claim.text, claim.page)) for claim in claims]),
        "own_page_empty_rate": mean([not indices for indices in chosen]),
        "wrong_page_excerpt_rate": mean([bool(indices) for indices in wrong]),
        "sentences_per_excerpt": mean([len(indices) for indices in chosen if indices]),
        "pages_per_second": round(len(claims) / seconds, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a WiCE file of JSON lines")
    path = parser.parse_args().path
    if not path.is_file():
        parser.error(f"{path} is not a file")
    claims = read_claims(path)
    if not claims:
        parser.error(f"no claim in {path} has a supporting set")
    print(f"Choosing excerpts for {len(claims)} claims", flush=True)
    print(json.dumps(measure(claims, Ranker(RankerSettings()))))


if __name__ == "__main__":
    main()
