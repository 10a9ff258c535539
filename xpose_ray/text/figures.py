"""The figures in a text, by their value, however they are spelt."""

import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import regex
from babel import Locale, localedata
from babel.numbers import NumberFormatError, parse_decimal
from text_to_num import alpha2digit

from xpose_ray.text.languages import detect_language

if TYPE_CHECKING:
    from pint import UnitRegistry

# A rounded figure is this close to the exact one, so that 20 does not pass for 17.
MAX_ROUNDING = Decimal("0.06")
# Between them, these group digits and mark decimals in each of the usual ways.
_CONVENTIONS = ("en", "de", "fr", "en_IN")
_SPELT_OUT = ("da", "de", "en", "es", "fr", "it", "nl", "pt")
_ENGLISH_MAGNITUDES = {"mn": 10**6, "bn": 10**9, "tn": 10**12, "lakh": 10**5, "crore": 10**7}
_SIGN = r"(?:(?<![^\s(])(?P<minus>[-−]))?"
_DIGITS = r"(?<![\d.,])(?P<digits>\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,٫٬]\d+)*)"
_UNIT = regex.compile(r"[\s-]?(°?\p{L}+)")
_YEAR = regex.compile(r"(?:1[89]|20)\d\d")


class Figure(NamedTuple):
    text: str
    start: int
    values: frozenset[Decimal]
    """More than one where it is ambiguous, as 12.000 and 5m are."""
    unit: str
    """What follows it, up to the end of the next word."""

    @property
    def is_year(self) -> bool:
        return bool(_YEAR.fullmatch(self.text))

    def rounds(self, exact: "Figure") -> bool:
        """Whether it is the same value, or that value rounded."""
        if exact.is_year:
            return exact.values <= self.values
        return _rounds(self.values, exact.values)


@lru_cache(maxsize=4096)
def with_figures(text: str) -> tuple[str, tuple[Figure, ...]]:
    """The text with its numbers from two up in digits, and the figures in that text."""
    language = detect_language(text) or "en"
    magnitudes, pattern = _notation(language)
    if language in _SPELT_OUT:
        # Only between the figures, or "3 million" would become two of them.
        edges = [0, *(edge for found in pattern.finditer(text) for edge in found.span()), len(text)]
        parts = [text[start:end] for start, end in pairwise(edges)]
        text = "".join(part if n % 2 else alpha2digit(part, language, threshold=2) for n, part in enumerate(parts))
    figures = []
    for found in pattern.finditer(text):
        word = (found["magnitude"] or "").casefold()
        # A single letter may be a unit instead.
        scales = {magnitudes.get(word, 1), *([1] if len(word) == 1 and word.isascii() else [])}
        sign = -1 if found["minus"] else 1
        values = frozenset(sign * value * scale for value in _values(found["digits"]) for scale in scales)
        unit = _UNIT.match(text, found.end())
        figures.append(Figure(found.group(), found.start(), values, unit.group() if unit else ""))
    return text, tuple(figures)


def respelt(quote: str, statement: str) -> str:
    """The quote with the statement's spelling of each figure that the statement has rounded, respelt or converted.

    A value that is not the same gets a "~", so that 96 does not come to entail "over 100".
    """
    text, theirs = with_figures(quote)
    written = {figure.text for figure in theirs}
    # With "from 48 to 52" made "from 50 to 50", the quote would say something else.
    ours = [
        figure
        for figure in with_figures(statement)[1]
        if figure.text not in written and len({exact.values for exact in theirs if figure.rounds(exact)}) < 2
    ]
    changed = text
    for exact in reversed(theirs):
        end = exact.start + len(exact.text)
        if same := next((figure for figure in ours if figure.rounds(exact)), None):
            changed = changed[: exact.start] + "~" * same.values.isdisjoint(exact.values) + same.text + changed[end:]
        elif same := next((figure for figure in ours if _converts(figure, exact)), None):
            changed = changed[: exact.start] + f"~{same.text}{same.unit}" + changed[end + len(exact.unit) :]
    return quote if changed == text else changed


def _rounds(rounded: frozenset[Decimal], exact: frozenset[Decimal]) -> bool:
    return any(
        abs(value - other)
        <= min(Decimal(10) ** int(value.normalize().as_tuple().exponent) / 2, MAX_ROUNDING * abs(other))
        for value in rounded
        for other in exact
    )


def _converts(figure: Figure, exact: Figure) -> bool:
    ours, theirs = (each.unit.strip(" -") for each in (figure, exact))
    if not (ours and theirs) or ours == theirs:
        return False
    from pint import PintError

    with suppress(PintError, ValueError):
        units = _units().get_name(theirs), _units().get_name(ours)
        return _rounds(figure.values, frozenset(Decimal(_units().convert(float(v), *units)) for v in exact.values))
    return False


@cache
def _units() -> "UnitRegistry":
    from pint import UnitRegistry

    return UnitRegistry()


def _values(digits: str) -> set[Decimal]:
    plain = "".join(str(unicodedata.digit(mark, mark)) for mark in digits).replace("٫", ".").replace("٬", ",")
    plain, values = regex.sub(r"\s", "", plain), set()
    for convention in _CONVENTIONS:
        with suppress(NumberFormatError):
            values.add(parse_decimal(plain, convention, strict=True))
    return values


@cache
def _notation(language: str) -> tuple[dict[str, int], regex.Pattern[str]]:
    """The words for large numbers, which CLDR has in its compact formats, and a pattern for a figure with one."""
    magnitudes = dict(_ENGLISH_MAGNITUDES)
    for locale in filter(localedata.exists, ("en", language)):
        formats = (form for width in Locale(locale).compact_decimal_formats.values() for form in width.values())
        for size, form in (each for forms in formats for each in forms.items()):
            if word := regex.sub(r"[0'.]", "", form.pattern).replace("\u00a0", " ").strip().casefold():
                magnitudes[word] = int(size) // 10 ** max(form.pattern.count("0") - 1, 0)
    magnitude = r"(?:\s?(?P<magnitude>\L<words>)(?![\p{Latin}\p{Cyrillic}\p{Arabic}]))?"
    return magnitudes, regex.compile(_SIGN + _DIGITS + magnitude, regex.IGNORECASE, words=list(magnitudes))
