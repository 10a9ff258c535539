"""Describes sets of a page's sentences as candidates for its excerpt.

Dimensions: S shortlisted sentences, T distinct query terms, P passages of the query, N sets.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice, pairwise

import numpy as np
import regex

from xpose_ray.evidence.excerpts.ranker.overlap import STEM_CHARS, Overlap, stems
from xpose_ray.evidence.excerpts.ranker.query import passages

Embed = Callable[[Sequence[str]], np.ndarray]

_CAPITALISED = regex.compile(r"(?<=\W)\p{Lu}\w+")
# Tokenizers refuse lone surrogates.
_SURROGATE = regex.compile(r"\p{Cs}")
_TERMS_WEIGHT = 2
# A page in another script cannot share the post's words, so each counts as partly found.
_FOREIGN_TERM_CREDIT = 0.15
_MIN_SCRIPT_SHARE = 0.1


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
        self._is_foreign = _in_other_script(vocabulary, sentences)
        # With no word list for every language, length stands in for how much a term says.
        self._substance = np.array([min(len(stem.encode()) / STEM_CHARS, 1) ** 2 for stem in vocabulary])

        parts = passages(query)
        self._in_passage = _membership(vocabulary, [stems(part) for part in parts])  # [P, T]
        vectors = embed([*parts, *(_SURROGATE.sub(" ", page[i]) for i in indices)])
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
        self._cosines = vectors[len(parts) :] @ vectors[: len(parts)].T  # [S, P]
        self.meaning = self._cosines.max(1)
        self._likeness = vectors[len(parts) :] @ vectors[len(parts) :].T  # [S, S]

    def relevance(self) -> float:
        """How well the best sentence matches a passage, in meaning and in words. Comparable across pages."""
        weights = self._in_passage * self._substance
        held = np.where(self._is_foreign, _FOREIGN_TERM_CREDIT, 0).clip(min=self._holds)
        shares = held @ (weights / weights.sum(1, keepdims=True).clip(min=1)).T
        return float((self._cosines + _TERMS_WEIGHT * shares).max())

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


def _in_other_script(vocabulary: Sequence[str], sentences: Sequence[Sequence[str]]) -> np.ndarray:
    """[T]: whether the term is in a script that the sentences hardly use."""
    used = Counter(_script(stem) for sentence in sentences for stem in sentence)
    rare = _MIN_SCRIPT_SHARE * used.total()
    return np.array([stem[0].isalpha() and used[_script(stem)] < rare for stem in vocabulary])


def _script(term: str) -> str:
    """A letter's Unicode name starts with its script: LATIN, CYRILLIC, CJK."""
    return unicodedata.name(term[0], "").partition(" ")[0]


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / max(weights.sum(), 1e-9)
