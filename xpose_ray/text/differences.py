"""Finds the figure, date or name on which two tellings of one thing differ."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import regex
from babel import Locale, localedata

from xpose_ray.text.figures import Figure, with_figures
from xpose_ray.text.key_terms import FUNCTION_WORDS, is_headline, key_terms, may_be_name, stems
from xpose_ray.text.languages import detect_language

_WORD = regex.compile(r"\p{Han}|[\p{L}\p{M}--\p{Han}]+|[%$£€]", regex.V1)
_NEIGHBOURS = 2


class Difference(NamedTuple):
    post_says: str
    quote_says: str


class Detail(NamedTuple):
    text: str
    kind: str
    """`figure`, `year`, `month`, `day` or `name`."""
    figure: Figure | None
    neighbours: frozenset[tuple[bool, str]] = frozenset()
    """The words near it, each with whether it comes after."""

    def is_in(self, text: str) -> bool:
        if self.figure:
            return any(self.figure.rounds(other) or other.rounds(self.figure) for other in with_figures(text)[1])
        # "May" is no key term.
        return bool(key_terms(self.text) & key_terms(text)) or self.text in _WORD.findall(text)


def difference(statement: str, quote: str) -> Difference | None:
    """Only if it is plain which of the quote's details stands in the place of one that it lacks."""
    ours = [detail for detail in details(statement) if not detail.is_in(quote)]
    theirs = [detail for detail in details(quote) if not detail.is_in(statement)] if ours else []
    fits = {
        Difference(one.text, other.text): _fit(one.neighbours & other.neighbours)
        for one in ours
        for other in theirs
        if one.kind == other.kind
    }
    best = [pair for pair, fit in fits.items() if fit == max(fits.values()) >= 1]
    return best[0] if best and all(pair == best[0] or pair.post_says != best[0].post_says for pair in best) else None


@lru_cache(maxsize=4096)
def details(text: str) -> tuple[Detail, ...]:
    """Capitals mark the names, and names that stand side by side are one."""
    tokens: list[Detail] = []
    for kind, run in groupby(_tokens(text), lambda token: token.kind):
        alike = list(run)
        tokens += [Detail(" ".join(token.text for token in alike), kind, None)] if kind == "name" else alike

    def near(at: int) -> frozenset[tuple[bool, str]]:
        places = range(max(at - _NEIGHBOURS, 0), min(at + _NEIGHBOURS + 1, len(tokens)))
        words = ((place > at, tokens[place].text) for place in places if place != at)
        return frozenset((is_after, " ".join(stems(word)) or word) for is_after, word in words)

    return tuple(token._replace(neighbours=near(at)) for at, token in enumerate(tokens) if token.kind)


def _fit(shared: frozenset[tuple[bool, str]]) -> float:
    return sum(0.5 if word in FUNCTION_WORDS else 1 for _, word in shared)


def _tokens(text: str) -> Iterator[Detail]:
    calendar, (text, figures), start = _calendar(detect_language(text) or "en"), with_figures(text), 0
    has_names = not is_headline(text)
    for figure in (*figures, None):
        for word in _WORD.findall(text[start : figure and figure.start]):
            yield Detail(word, calendar.get(word, "name" if has_names and may_be_name(word) and word[1:] else ""), None)
        if figure:
            yield Detail(figure.text, "year" if figure.is_year else "figure", figure)
            start = figure.start + len(figure.text)


@cache
def _calendar(language: str) -> dict[str, str]:
    locale = Locale(language if localedata.exists(language) else "en")
    kinds = {"month": locale.months, "day": locale.days}
    return {name: kind for kind, names in kinds.items() for name in names["format"]["wide"].values()}
