"""Finds the number, date or name on which a claim and a quote differ."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from xpose_ray.text.key_terms import CALENDAR_WORDS, key_terms, may_be_name, names

_TOKEN = regex.compile(r"\d+(?:[.,]\d+)*|\p{Han}|[^\W\d\p{Han}]+|[%$£€]")
_YEAR = regex.compile(r"(?:1[89]|20)\d\d")
_MAGNITUDES = {"hundred", "thousand", "million", "billion", "trillion"}
_ROUGHLY = r"\b(?:about|almost|approximately|around|least|most|nearly|over|roughly|some|than|under|up to)\W+"


class Disagreement(NamedTuple):
    post_says: str
    quote_says: str


class _Mention(NamedTuple):
    text: str
    neighbours: frozenset[tuple[int, str]]
    """The word before it and the word after it, each with its side."""

    @property
    def words(self) -> set[str]:
        """1,200 and 1200 are one number."""
        return set(self.text.casefold().replace(",", "").split())


def disagreement(claim: str, quote: str) -> Disagreement | None:
    """Only if it is plain which of the quote's words stands in the place of the claim's."""
    named = {*_names_with_first(claim), *_names_with_first(quote)}
    return (
        _differing(claim, quote, _is_number)
        or _differing(claim, quote, _is_year)
        or _differing(claim, quote, _is_in_calendar)
        or _differing(claim, quote, lambda word: word in named)
    )


def is_variant(claim: str, post: str) -> bool:
    """Whether the post tells the claim with another figure, or with another name or date in just the same place."""
    named = {*_names_with_first(claim), *_names_with_first(post)}
    kinds = (named.__contains__, _is_year, _is_in_calendar, _MAGNITUDES.__contains__)
    found = filter(None, (_differing(claim, post, kind, on_both_sides=True) for kind in kinds))
    return any(not key_terms(one) & key_terms(other) for one, other in found) or has_another_number(claim, post)


def has_another_number(claim: str, quote: str) -> bool:
    """Inference models often pass over a changed figure. One that the claim only rounds or bounds does not count."""
    found = _differing(claim, quote, _is_number)
    if not found or regex.search(_ROUGHLY + regex.escape(found.post_says), claim, regex.IGNORECASE):
        return False
    return not found.quote_says.startswith(f"{found.post_says}.")


def names_others(claim: str, quote: str) -> bool:
    """Whether the quote lacks one of the claim's names and has one of its own, as a story from elsewhere does."""
    # "A fire killed 12" is not refuted by one in Lisbon that killed 3.
    if names(quote) and not _names_with_first(claim) and has_another_number(claim, quote):
        return True
    pairs = ((claim, quote), (quote, claim))
    return all(key_terms(" ".join(_names_with_first(text))) - key_terms(other) for text, other in pairs)


def _names_with_first(text: str) -> list[str]:
    return [*filter(may_be_name, _TOKEN.findall(text)[:1]), *names(text)]


def _is_year(word: str) -> bool:
    return bool(_YEAR.fullmatch(word))


def _is_in_calendar(word: str) -> bool:
    return word[0].isupper() and word.casefold() in CALENDAR_WORDS


def _is_number(word: str) -> bool:
    return word[0].isdigit() and not _YEAR.fullmatch(word)


def _differing(
    claim: str, quote: str, is_of_kind: Callable[[str], bool], on_both_sides: bool = False
) -> Disagreement | None:
    claimed, quoted = (_mentions(_TOKEN.findall(text), is_of_kind) for text in (claim, quote))
    own = [each for each in claimed if not any(each.words & other.words for other in quoted)]
    theirs = [each for each in quoted if not any(each.words & other.words for other in claimed)]
    pairs = [(one, other) for one in own for other in theirs if one.neighbours & other.neighbours]
    if on_both_sides:
        pairs = [(a, b) for a, b in pairs if a.neighbours <= b.neighbours or b.neighbours <= a.neighbours]
    one, other = max(pairs, key=lambda pair: len(pair[0].neighbours & pair[1].neighbours), default=(None, None))
    return Disagreement(one.text, other.text) if one and other else None


def _mentions(words: Sequence[str], is_of_kind: Callable[[str], bool]) -> list[_Mention]:
    """Names that stand side by side are one mention."""
    mentions, start = [], 0
    while start < len(words):
        end = start + 1
        if is_of_kind(words[start]):
            while end < len(words) and words[start].isalpha() and is_of_kind(words[end]):
                end += 1
            beside = {(side, words[at].casefold()) for side, at in enumerate((start - 1, end)) if 0 <= at < len(words)}
            mentions.append(_Mention(" ".join(words[start:end]), frozenset(beside)))
        start = end
    return mentions
