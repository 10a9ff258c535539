"""Chooses a page's excerpt with a small sentence encoder and no VLM. docs/building.md gives the method."""

from collections.abc import Sequence
from itertools import islice

from xpose_ray.evidence.excerpts import RANKER_SENTENCES, RankerSettings, Tie
from xpose_ray.evidence.excerpts.ranker.features import Candidates
from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.evidence.excerpts.ranker.relevance import Relevance
from xpose_ray.evidence.stances.roles import DENIAL, FRAMED, MAX_STATEMENTS_PER_QUOTE, Roles, roles_by, statements_of
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.posts import is_question, plain_query, sentences_of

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

# A sentence that holds this share of a statement's key terms repeats the statement. A question needs less.
_REPEATED_SHARE, _ASKED_SHARE = 0.6, 0.4
# Where a rejection is looked for, counted from the sentence that it would reject.
_NEARBY = (1, 2, -1)
# A fact-check can set out a rumour at length, with its rating far below or in its first line.
_FAR_BELOW = 10
_BARE_ANSWER_TERMS = 2


class Ranker:
    def __init__(self, settings: RankerSettings, max_sentences: int | None = None) -> None:
        """With no `max_sentences`, a post that states more than the usual number may have one for each statement."""
        self._settings, self._max_sentences = settings, max_sentences
        self._roles = roles_by(settings.encoder)
        self.embed = self._roles.embed

    def select(self, posts: Sequence[str], pages: Sequence[Sequence[str]], ties: Sequence[Tie] = ()) -> list[list[int]]:
        """For each post and its page's sentences, the ascending indices to quote; none if nothing is relevant."""
        return list(map(self._select, posts, pages, ties or [_BY_WORDS] * len(posts)))

    def _statements(self, post: str) -> Sequence[str]:
        """A post that only asks gets quotes too."""
        return [statement.text for statement in statements_of(post, self._roles)] or sentences_of(post)

    def shortlist(self, post: str, page: Sequence[str]) -> tuple[str, Overlap, list[int]]:
        """The query, its overlap with the page, and the sentences to consider: none if either has no words."""
        query = " ".join(self._statements(post)) or plain_query(post)
        overlap = Overlap(query, page)
        return query, overlap, overlap.shortlist(self._settings.shortlist_sentences) if page and overlap.query else []

    def _select(self, post: str, page: Sequence[str], tie: Tie) -> list[int]:
        query, overlap, indices = self.shortlist(post, page)
        if not indices:
            return []
        statements = self._statements(post)
        limit = self._max_sentences or min(max(RANKER_SENTENCES, len(statements)), MAX_STATEMENTS_PER_QUOTE)
        relevance, needed = Relevance(statements, query, page), self._settings.min_relevance - _LENIENCE[tie]
        first = indices[:_FIRST_SENTENCES]
        has_the_words = not relevance.names_another and relevance.word_share(first) >= _MIN_FIRST_WORD_SHARE
        if tie == "words" and needed > 0 and not has_the_words:
            return []
        if max(relevance.score(some, self.embed) for some in [first, *([i] for i in first)]) < needed - _FIRST_MARGIN:
            return []
        if tie == "user" and len(page) <= limit and sum(map(len, page)) <= _WHOLE_PAGE_CHARS:
            return list(range(len(page)))
        candidates = Candidates(query, page, overlap, indices, self.embed)
        chosen = candidates.best_set(limit)
        if relevance.score(chosen, self.embed) < needed:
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


def with_rebuttals(
    statements: Sequence[str], page: Sequence[str], chosen: Sequence[int], limit: int, roles: Roles
) -> list[int]:
    """Keeps a question with its answer, and a repeated rumour with the sentence that rejects it.

    The indices ascend, and are at most `limit`. A sentence whose companions do not fit is left out with them.
    """
    groups = [[i, *_answer(statements, page, i), *_rejection(statements, page, i, roles)] for i in chosen]
    kept: set[int] = set()
    for group in sorted(groups, key=len, reverse=True):
        if len(kept.union(group)) <= limit:
            kept.update(group)
        elif not kept:
            kept.update(group[-limit:])
    return sorted(kept)


def _answer(statements: Sequence[str], page: Sequence[str], index: int) -> range:
    """A bare "No." comes with the sentence that says why."""
    if not (is_question(page[index]) and _repeats(statements, page[index], _ASKED_SHARE)) or index + 1 == len(page):
        return range(0)
    is_bare = len(key_terms(page[index + 1])) <= _BARE_ANSWER_TERMS
    return range(index + 1, min(index + 2 + is_bare, len(page)))


def _rejection(statements: Sequence[str], page: Sequence[str], index: int, roles: Roles) -> list[int]:
    if not _repeats(statements, page[index], _REPEATED_SHARE) or (frames := roles.frames(page[index])).debunk >= FRAMED:
        return []
    disowning = [index + 1] if any(map(roles.disowns, page[index + 1 : index + 2])) else []
    is_rumour = frames.hearsay >= FRAMED or bool(disowning)
    places = [index + step for step in _NEARBY] + [*range(index + 1, index + _FAR_BELOW), 0] * is_rumour
    rejections = (
        place
        for place in places
        if 0 <= place < len(page)
        and (roles.role(page[place]) == DENIAL or (is_rumour and roles.frames(page[place]).debunk >= FRAMED))
    )
    return sorted({*disowning, *islice(rejections, 1)})


def _repeats(statements: Sequence[str], sentence: str, least_share: float) -> bool:
    return any(share(key_terms(statement), key_terms(sentence)) >= least_share for statement in statements)
