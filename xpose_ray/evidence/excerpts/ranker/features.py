"""Scores sets of a page's sentences as candidates for its excerpt.

Dimensions: S shortlisted sentences, T distinct query terms, N sets.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

import numpy as np
import regex

from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.evidence.excerpts.ranker.relevance import passages
from xpose_ray.evidence.stances.roles import Embed
from xpose_ray.text.key_terms import STEM_CHARS, stems

# What each feature of a set of sentences is worth, as fitted by `python -m benchmarks.excerpts_fit`.
WEIGHTS = {
    "sentences": -1.22,  # how many are in the set
    "terms_share": 5.8,  # of the query's terms that the shortlist holds, by rarity
    "terms_amount": 0.97,  # the same as a sum, so that a longer query earns a longer excerpt
    "numbers": 5.7,  # how many of the query's numbers are covered
    "names": 18.83,  # the share that the query's capitalised words add
    "phrases": 21.72,  # the share of the query's adjacent terms that are found adjacent
    "meaning_each": 1.52,  # each sentence's cosine with the query, less the best one's
    "meaning_together": 10.34,  # the cosine of the sentences' summed vector with the query
    "cohesion": 0.72,  # the sentences' cosines with each other
    "spread": -1.78,  # log distance from the first sentence to the last
    "length": -0.49,  # log terms of each sentence
    "depth": -0.19,  # log position of each sentence in the page
}

_BEAM_WIDTH = 16
_CAPITALISED = regex.compile(r"(?<=\W)\p{Lu}\w+")


class Candidates:
    """A page's shortlist, measured against a query. Neither is empty."""

    def __init__(self, query: str, page: Sequence[str], overlap: Overlap, indices: list[int], embed: Embed) -> None:
        self.indices = np.array(indices)
        sentences = [overlap.sentences[i] for i in indices]
        self._lengths = np.array([len(sentence) for sentence in sentences])

        vocabulary = list(overlap.rarity)
        self._holds = _membership(vocabulary, sentences)  # [S, T]
        self._holds_pair = _membership(list(dict.fromkeys(pairwise(overlap.query))), [*map(pairwise, sentences)])
        self._rarity = np.array(list(overlap.rarity.values()))
        self._is_number = np.array([stem[0].isdigit() for stem in vocabulary])
        self._is_name = _membership(vocabulary, [stems(" ".join(_CAPITALISED.findall(query)))])[0]
        # With no word list for every language, length stands in for how much a term says.
        self._substance = np.array([min(len(stem.encode()) / STEM_CHARS, 1) ** 2 for stem in vocabulary])

        parts = passages(query)
        vectors = embed([*parts, *(page[i] for i in indices)])
        self.meaning = (vectors[len(parts) :] @ vectors[: len(parts)].T).max(1)  # [S]
        self._likeness = vectors[len(parts) :] @ vectors[len(parts) :].T  # [S, S]

    def best_set(self, max_sentences: int) -> list[int]:
        """Beam search for the highest-scoring set of sentences, as ascending indices into the page."""
        count = len(self.indices)
        beam: list[list[int]] = [[]]
        best, best_score = beam[0], -np.inf
        for _ in range(min(max_sentences, count)):
            sets = np.unique([sorted([*own, new]) for own in beam for new in range(count) if new not in own], axis=0)
            scores = np.sum([WEIGHTS[name] * values for name, values in self.features(sets).items()], axis=0)
            beam = sets[np.argsort(-scores, kind="stable")[:_BEAM_WIDTH]].tolist()
            if scores.max() > best_score:
                best, best_score = beam[0], scores.max()
        return sorted(self.indices[best].tolist())

    def features(self, sets: np.ndarray) -> dict[str, np.ndarray]:
        """Takes [N, size] places in the shortlist, and returns [N] values for each name in `WEIGHTS`."""
        size = sets.shape[1]
        covered = self._holds[sets].any(1)
        findable = self._rarity * self._holds.any(0)
        places = self.indices[sets]
        likeness = self._likeness[sets[:, :, None], sets[:, None, :]].sum((1, 2))
        return {
            "sentences": np.full(len(sets), float(size)),
            "terms_share": covered @ _shares(findable * self._substance),
            "terms_amount": covered @ self._rarity / self._rarity.max(),
            "numbers": (covered & self._is_number).sum(1),
            "names": covered @ (_shares(findable) * self._is_name),
            "phrases": self._holds_pair[sets].any(1).sum(1) / max(self._holds_pair.shape[1], 1),
            "meaning_each": (self.meaning - self.meaning.max())[sets].sum(1),
            "meaning_together": self.meaning[sets].sum(1) / np.sqrt(likeness.clip(min=1e-9)),
            "cohesion": (likeness - size) / size,
            "spread": np.log1p(np.ptp(places, axis=1)),
            "length": np.log1p(self._lengths[sets]).sum(1),
            "depth": np.log1p(places).sum(1),
        }


def _membership(items: Sequence[Hashable], groups: Sequence[Iterable[Hashable]]) -> np.ndarray:
    """[groups, items] booleans."""
    return np.array([[item in group for item in items] for group in map(set, groups)], dtype=bool)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / max(weights.sum(), 1e-9)
