"""Chooses a page's excerpt with a small sentence encoder and no VLM. docs/ranker.md gives the method."""

from collections.abc import Mapping, Sequence

import numpy as np

from xpose_ray.encoders.hf_text import HfTextTower
from xpose_ray.evidence.excerpts import RANKER_SENTENCES, RankerSettings
from xpose_ray.evidence.excerpts.ranker.features import Candidates, shortlist
from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.evidence.excerpts.ranker.query import plain_query
from xpose_ray.evidence.excerpts.ranker.weights import WEIGHTS

_BEAM_WIDTH = 16
_ECHO_COSINE = 0.85
_LEAD_COSINE = 0.45
_LEAD_SENTENCES = 3


class Ranker:
    def __init__(self, settings: RankerSettings, max_sentences: int = RANKER_SENTENCES) -> None:
        self._settings, self._max_sentences = settings, max_sentences
        self._tower = HfTextTower(settings.encoder)

    def select(self, queries: Sequence[str], pages: Sequence[Sequence[str]]) -> list[list[int]]:
        """For each query and its page's sentences, the ascending indices to quote; none if nothing is relevant."""
        return [self._select(query, page) for query, page in zip(queries, pages, strict=True)]

    def candidates(self, query: str, page: Sequence[str]) -> Candidates | None:
        """Shortlists and embeds the page's sentences; None if the query or the page has no words."""
        query = plain_query(query)
        if not page:
            return None
        overlap = Overlap(query, page)
        indices = shortlist(overlap, self._settings.shortlist_sentences)
        if not overlap.query or not indices:
            return None
        # Pairs share no forward pass: its rounding depends on the batch, and could tip a close choice.
        return Candidates(query, page, overlap, indices, self._tower.embed_texts)

    def _select(self, query: str, page: Sequence[str]) -> list[int]:
        candidates = self.candidates(query, page)
        if candidates is None or candidates.relevance() < self._settings.min_relevance:
            return []
        chosen = best_set(candidates, WEIGHTS, self._max_sentences)
        if len(chosen) == 1 < self._max_sentences:
            return _lead_for_echo(candidates, chosen[0]) + chosen
        return chosen


def best_set(candidates: Candidates, weights: Mapping[str, float], max_sentences: int) -> list[int]:
    """Beam search for the highest-scoring set of sentences, as ascending indices into the page."""
    count = len(candidates.indices)
    beam: list[list[int]] = [[]]
    best: list[int] = []
    best_score = -np.inf
    for _ in range(min(max_sentences, count)):
        sets = np.unique([sorted([*kept, new]) for kept in beam for new in range(count) if new not in kept], axis=0)
        scores = np.sum([weights[name] * values for name, values in candidates.features(sets).items()], axis=0)
        beam = sets[np.argsort(-scores, kind="stable")[:_BEAM_WIDTH]].tolist()
        if scores.max() > best_score:
            best, best_score = beam[0], scores.max()
    return sorted(candidates.indices[best].tolist())


def _lead_for_echo(candidates: Candidates, index: int) -> list[int]:
    """The page's on-topic lead, if the sentence at `index` only repeats the post.

    A debunking page restates the rumour. Quoted alone that reads as support; the page's own view is in its lead.
    """
    meaning = dict(zip(candidates.indices.tolist(), candidates.meaning, strict=True))
    if meaning[index] < _ECHO_COSINE:
        return []
    return [i for i in range(min(index, _LEAD_SENTENCES)) if meaning.get(i, 0) >= _LEAD_COSINE][:1]
