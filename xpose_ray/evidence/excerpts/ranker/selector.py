"""Chooses a page's excerpt with a small sentence encoder and no VLM. docs/building.md gives the method."""

from collections.abc import Mapping, Sequence

import numpy as np

from xpose_ray.evidence.excerpts import RANKER_SENTENCES, RankerSettings, Tie
from xpose_ray.evidence.excerpts.ranker.features import Candidates, shortlist
from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.evidence.excerpts.ranker.rebuttals import with_rebuttals
from xpose_ray.evidence.excerpts.ranker.relevance import Relevance
from xpose_ray.evidence.excerpts.ranker.weights import WEIGHTS
from xpose_ray.evidence.stances.roles import roles_by
from xpose_ray.evidence.stances.statements import MAX_STATEMENTS_PER_QUOTE, statements_of
from xpose_ray.text.posts import plain_query, sentences_of

# How much less relevance a page needs when more than its words tie it to the post.
_LENIENCE: dict[Tie, float] = {"words": 0, "image": 0.3, "user": 0.7}
_BY_WORDS: Tie = "words"
# A page's most promising sentences are tried first, by their words and then by their meaning. Most pages stop there.
_FIRST_SENTENCES = 3
_MIN_FIRST_WORD_SHARE = 0.2
_FIRST_MARGIN = 0.1
_WHOLE_PAGE_CHARS = 1000
_BEAM_WIDTH = 16
_ECHO_COSINE = 0.85
_LEAD_COSINE = 0.45
_LEAD_SENTENCES = 3


class Ranker:
    def __init__(self, settings: RankerSettings, max_sentences: int | None = None) -> None:
        """With no `max_sentences`, a post that states more than the usual number may have one for each statement."""
        self._settings, self._max_sentences = settings, max_sentences
        self._roles = roles_by(settings.encoder)
        self._embed = self._roles.embed

    def select(self, posts: Sequence[str], pages: Sequence[Sequence[str]], ties: Sequence[Tie] = ()) -> list[list[int]]:
        """For each post and its page's sentences, the ascending indices to quote; none if nothing is relevant."""
        return list(map(self._select, posts, pages, ties or [_BY_WORDS] * len(posts)))

    def candidates(self, post: str, page: Sequence[str]) -> Candidates | None:
        """Shortlists and embeds the page's sentences; None if the post or the page has no words."""
        query, overlap, indices = self._shortlist(post, page)
        return Candidates(query, page, overlap, indices, self._embed) if indices else None

    def _claims(self, post: str) -> Sequence[str]:
        """A post that only asks gets quotes too."""
        return [statement.text for statement in statements_of(post, self._roles)] or sentences_of(post)

    def _shortlist(self, post: str, page: Sequence[str]) -> tuple[str, Overlap, list[int]]:
        query = " ".join(self._claims(post)) or plain_query(post)
        overlap = Overlap(query, page)
        return query, overlap, shortlist(overlap, self._settings.shortlist_sentences) if page and overlap.query else []

    def _select(self, post: str, page: Sequence[str], tie: Tie) -> list[int]:
        query, overlap, indices = self._shortlist(post, page)
        if not indices:
            return []
        claims = self._claims(post)
        limit = self._max_sentences or min(max(RANKER_SENTENCES, len(claims)), MAX_STATEMENTS_PER_QUOTE)
        relevance, needed = Relevance(claims, query, page), self._settings.min_relevance - _LENIENCE[tie]
        first = indices[:_FIRST_SENTENCES]
        has_the_words = not relevance.names_another and relevance.word_share(first) >= _MIN_FIRST_WORD_SHARE
        if tie == "words" and needed > 0 and not has_the_words:
            return []
        if max(relevance.score(some, self._embed) for some in [first, *([i] for i in first)]) < needed - _FIRST_MARGIN:
            return []
        if tie == "user" and len(page) <= limit and sum(map(len, page)) <= _WHOLE_PAGE_CHARS:
            return list(range(len(page)))
        candidates = Candidates(query, page, overlap, indices, self._embed)
        chosen = best_set(candidates, WEIGHTS, limit)
        if relevance.score(chosen, self._embed) < needed:
            return []
        if len(chosen) == 1 < limit:
            chosen = _lead_for_echo(candidates, chosen[0]) + chosen
        return with_rebuttals(claims, page, chosen, limit, self._roles)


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
