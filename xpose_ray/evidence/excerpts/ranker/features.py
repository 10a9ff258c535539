"""Describes sets of a page's sentences as candidates for its excerpt.

Dimensions: S shortlisted sentences, T distinct query terms, N sets.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice, pairwise

import numpy as np
import regex

from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.evidence.excerpts.ranker.query import passages
from xpose_ray.text.key_terms import STEM_CHARS, stems

# Gives vectors of length 1.
Embed = Callable[[Sequence[str]], np.ndarray]

_CAPITALISED = regex.compile(r"(?<=\W)\p{Lu}\w+")


def shortlist(overlap: Overlap, size: int) -> list[int]:
    """The most promising sentences, less those that have no words or repeat a better one."""
    distinct: dict[tuple[str, ...], int] = {}
    for index in overlap.best_first():
        if overlap.sentences[index]:
            distinct.setdefault(tuple(overlap.sentences[index]), index)
    return list(islice(distinct.values(), size))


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
