"""Fits the ranker's weights on WiCE's even lines: python -m benchmarks.excerpts_fit ../shared/data/wice/dev.jsonl

The last line printed is the content of `xpose_ray.evidence.excerpts.ranker.features.WEIGHTS`.
"""

import argparse
import json
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.excerpts import Claim, read_claims
from xpose_ray.evidence.excerpts import RANKER_SENTENCES, RankerSettings
from xpose_ray.evidence.excerpts.ranker.features import Candidates
from xpose_ray.evidence.excerpts.ranker.selector import Ranker

F1_TEMPERATURE = 0.15
WEIGHT_DECAY = 0.005


def fit(examples: Sequence[tuple[Claim, Candidates]], max_sentences: int) -> dict[str, float]:
    """Treats the scores as a softmax over all of a shortlist's small sets, and moves its mass to those of high F1."""
    tables, f1s = [], []
    for claim, candidates in examples:
        count = len(candidates.indices)
        groups = [np.array([*combinations(range(count), size + 1)]) for size in range(min(max_sentences, count))]
        columns = [candidates.features(sets) for sets in groups]
        names = list(columns[0])
        tables.append(torch.tensor(np.concatenate([np.column_stack([*column.values()]) for column in columns])))
        f1s.append(torch.tensor([claim.f1(row) for sets in groups for row in candidates.indices[sets].tolist()]))

    # One penalty suits all the weights only if the features vary alike within a page.
    scale = torch.stack([table.std(0, correction=0) for table in tables]).mean(0).clamp(min=1e-6)
    features = pad_sequence(tables, batch_first=True) / scale
    f1 = pad_sequence(f1s, batch_first=True, padding_value=-1)
    weights = torch.zeros_like(scale, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        log_probabilities = (features @ weights).masked_fill(f1 < 0, -torch.inf).log_softmax(1)
        value = WEIGHT_DECAY * weights.square().sum() - (log_probabilities + f1 / F1_TEMPERATURE).logsumexp(1).mean()
        value.backward()
        return value

    optimiser.step(loss)
    return {name: round(weight, 2) for name, weight in zip(names, (weights / scale).tolist(), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="WiCE's dev.jsonl")
    claims = [claim for claim in read_claims(parser.parse_args().path) if not claim.held_out]
    ranker = Ranker(RankerSettings())
    examples = []
    for claim in claims:
        query, overlap, indices = ranker.shortlist(claim.text, claim.page)
        if indices:
            examples.append((claim, Candidates(query, claim.page, overlap, indices, ranker.embed)))
    print(json.dumps(fit(examples, RANKER_SENTENCES)))


if __name__ == "__main__":
    main()
