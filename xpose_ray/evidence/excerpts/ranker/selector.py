"""Chooses a page's excerpt with a small sentence encoder and no VLM. docs/building.md gives the method."""

from collections.abc import Sequence

from xpose_ray.evidence.excerpts import RANKER_SENTENCES, RankerSettings, Tie
from xpose_ray.evidence.excerpts.ranker.features import Candidates
from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.evidence.excerpts.ranker.rebuttals import with_rebuttals
from xpose_ray.evidence.excerpts.ranker.relevance import Relevance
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

    def _statements(self, post: str) -> Sequence[str]:
        """A post that only asks gets quotes too."""
        return [statement.text for statement in statements_of(post, self._roles)] or sentences_of(post)

    def _shortlist(self, post: str, page: Sequence[str]) -> tuple[str, Overlap, list[int]]:
        query = " ".join(self._statements(post)) or plain_query(post)
        overlap = Overlap(query, page)
        return query, overlap, overlap.shortlist(self._settings.shortlist_sentences) if page and overlap.query else []

    def _select(self, post: str, page: Sequence[str], tie: Tie) -> list[int]:
        query, overlap, indices = self._shortlist(post, page)
        if not indices:
            return []
        statements = self._statements(post)
        limit = self._max_sentences or min(max(RANKER_SENTENCES, len(statements)), MAX_STATEMENTS_PER_QUOTE)
        relevance, needed = Relevance(statements, query, page), self._settings.min_relevance - _LENIENCE[tie]
        first = indices[:_FIRST_SENTENCES]
        has_the_words = not relevance.names_another and relevance.word_share(first) >= _MIN_FIRST_WORD_SHARE
        if tie == "words" and needed > 0 and not has_the_words:
            return []
        if max(relevance.score(some, self._embed) for some in [first, *([i] for i in first)]) < needed - _FIRST_MARGIN:
            return []
        if tie == "user" and len(page) <= limit and sum(map(len, page)) <= _WHOLE_PAGE_CHARS:
            return list(range(len(page)))
        candidates = Candidates(query, page, overlap, indices, self._embed)
        chosen = candidates.best_set(limit)
        if relevance.score(chosen, self._embed) < needed:
            return []
        if len(chosen) == 1 < limit:
            chosen = _lead_for_echo(candidates, chosen[0]) + chosen
        return with_rebuttals(statements, page, chosen, limit, self._roles)


def _lead_for_echo(candidates: Candidates, index: int) -> list[int]:
    """The page's on-topic lead, if the sentence at `index` only repeats the post.

    A debunking page restates the rumour. Quoted alone that reads as support; the page's own view is in its lead.
    """
    meaning = dict(zip(candidates.indices.tolist(), candidates.meaning, strict=True))
    if meaning[index] < _ECHO_COSINE:
        return []
    return [i for i in range(min(index, _LEAD_SENTENCES)) if meaning.get(i, 0) >= _LEAD_COSINE][:1]
