"""Keeps a question with its answer, and a repeated rumour with the sentence that rejects it."""

from collections.abc import Sequence

from xpose_ray.text.denials import is_hearsay, is_question, rejects
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.posts import claims_of

# A sentence that holds this share of a claim's key terms repeats the claim. A question needs less.
_REPEATED_SHARE, _ASKED_SHARE = 0.6, 0.4
# Where a rejection is looked for, counted from the sentence that it would reject.
_NEARBY = (1, 2, -1, 3, -2)
_BARE_ANSWER_TERMS = 2


def with_rebuttals(post: str, page: Sequence[str], chosen: Sequence[int], limit: int) -> list[int]:
    """Ascending indices, at most `limit`. A sentence whose companions do not fit is left out with them."""
    groups = [[index, *_answer(post, page, index), *_rejection(post, page, index)] for index in chosen]
    kept: set[int] = set()
    for group in sorted(groups, key=len, reverse=True):
        if len(kept.union(group)) <= limit:
            kept.update(group)
        elif not kept:
            kept.update(group[-limit:])
    return sorted(kept)


def _answer(post: str, page: Sequence[str], index: int) -> range:
    """A bare "No." comes with the sentence that says why."""
    if not (is_question(page[index]) and _repeats(post, page[index], _ASKED_SHARE)) or index + 1 == len(page):
        return range(0)
    is_bare = len(key_terms(page[index + 1])) <= _BARE_ANSWER_TERMS
    return range(index + 1, min(index + 2 + is_bare, len(page)))


def _rejection(post: str, page: Sequence[str], index: int) -> list[int]:
    sentence = page[index]
    if not _repeats(post, sentence, _REPEATED_SHARE) or (rejects(sentence) and not rejects(post)):
        return []
    places = [index + step for step in _NEARBY if 0 <= index + step < len(page)]
    if not is_hearsay(sentence) or is_hearsay(post):
        return [place for place in places if rejects(page[place])][:1]
    # A fact-check can set out the rumour at length, with its verdict far below or in its first line.
    places += [*range(index + 1, len(page)), *range(index)]
    return [place for place in places if rejects(page[place])][:1] or list(range(index + 1, len(page))[:1])


def _repeats(post: str, sentence: str, least_share: float) -> bool:
    return any(share(key_terms(claim), key_terms(sentence)) >= least_share for claim in claims_of(post))
