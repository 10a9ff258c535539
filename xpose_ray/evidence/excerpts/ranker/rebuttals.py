"""Keeps a question with its answer, and a repeated rumour with the sentence that rejects it."""

from collections.abc import Sequence
from itertools import islice

from xpose_ray.evidence.stances.roles import DENIAL, Roles
from xpose_ray.evidence.stances.statements import FRAMED
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.posts import is_question

# A sentence that holds this share of a statement's key terms repeats the statement. A question needs less.
_REPEATED_SHARE, _ASKED_SHARE = 0.6, 0.4
# Where a rejection is looked for, counted from the sentence that it would reject.
_NEARBY = (1, 2, -1)
# A fact-check can set out a rumour at length, with its rating far below or in its first line.
_FAR_BELOW = 10
_BARE_ANSWER_TERMS = 2


def with_rebuttals(
    statements: Sequence[str], page: Sequence[str], chosen: Sequence[int], limit: int, roles: Roles
) -> list[int]:
    """Ascending indices, at most `limit`. A sentence whose companions do not fit is left out with them."""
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
