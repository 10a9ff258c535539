"""The lines of a PDF's page, with the characters put right that PDFium's plain text gets wrong."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from ctypes import c_double
from itertools import chain, groupby
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

# A superscript's baseline is this far above its line's, as a share of the line's font size.
MIN_RISE, MAX_RISE = 0.15, 0.75

_NUMBER = re.compile(r"[-−–]?[0-9](?:[,–-]?[0-9])*")
_SUPERSCRIPTS = str.maketrans("0123456789-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁻")
_UNIT_OR_VARIABLE = re.compile(r"(?<![^\W\d])(?<!['’])(?:[kcdmµμn]?m|ft|mi|yd|к?м|[A-Za-zα-ω])\Z")
_TIMES_TEN = re.compile(r"[×·⋅*] ?10\Z")
_BASE_OF_POWER = re.compile(r"(?<![0-9.,])(?:10|[2-9])\Z")
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05ea\u0621-\u0652\u0670-\u06d3]{2,}")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
# PDFium puts one of these marks in place of a hyphen and the line break after it.
_LINE = re.compile("[^\r\n\x02\ufffe]+[\x02\ufffe]?")


class Line(NamedTuple):
    text: str
    y: float
    """The baseline, in points from the foot of the page."""
    size: float
    """The font's, in points."""
    height_share: float
    """The baseline again, from 0 at the foot to 1 at the head."""


def page_lines(page: Any) -> list[Line]:
    """Only a few characters are asked for their place, since asking for all would take ten times as long."""
    chars, (_, foot, _, head) = _Characters(page.get_textpage()), page.get_bbox()
    chars.mend_right_to_left()
    chars.mend_superscripts()
    lines = []
    for found in _LINE.finditer(chars.text):
        if text := " ".join(chars.written(*found.span()).split()):
            # Its first and last characters are the likeliest to be marks of another size.
            middle = found.start() + len(found[0][: len(found[0]) // 2 + 1].rstrip() or " ") - 1
            y = chars.origin(middle)[1]
            lines.append(Line(text, y, round(math.hypot(*chars.upward(middle)), 1), (y - foot) / (head - foot or 1)))
    return lines


def body_size(pages: Iterable[Iterable[Line]]) -> float:
    """The size of the font that most of the text is in."""
    sizes: Counter[float] = Counter()
    for line in chain.from_iterable(pages):
        sizes[line.size] += len(line.text)
    return max(sizes, key=sizes.__getitem__, default=0)


class _Characters:
    def __init__(self, text_page: Any) -> None:
        self._page = text_page
        # PDFium counts in UTF-16, where such a character takes two places.
        self.text = _ASTRAL.sub("\\g<0>\0", text_page.get_text_range())
        self._mended = list(self.text)
        self._x, self._y, self._matrix = c_double(), c_double(), pdfium.FS_MATRIX()

    def written(self, start: int, end: int) -> str:
        return "".join(self._mended[start:end]).replace("\0", "").replace("\x02", "-").replace("\ufffe", "-")

    def origin(self, index: int) -> tuple[float, float]:
        pdfium.FPDFText_GetCharOrigin(self._page.raw, self._char(index), self._x, self._y)
        return self._x.value, self._y.value

    def upward(self, index: int) -> tuple[float, float]:
        """The character's own vertical, as long as its font's size."""
        pdfium.FPDFText_GetMatrix(self._page.raw, char := self._char(index), self._matrix)
        size = pdfium.FPDFText_GetFontSize(self._page.raw, char)
        return self._matrix.c * size, self._matrix.d * size

    def mend_right_to_left(self) -> None:
        """PDFium turns round the letters that share one glyph, and fails to turn some of a browser's words."""
        for word in _RIGHT_TO_LEFT.finditer(self.text):
            indexes, (up_x, up_y) = list(range(*word.span())), self.upward(word.start())
            (first_x, first_y), (last_x, last_y) = self.origin(indexes[0]), self.origin(indexes[-1])
            if (last_x - first_x) * up_y - (last_y - first_y) * up_x > 0:
                indexes.reverse()
            glyphs = [list(each) for _, each in groupby(indexes, lambda n: self.text[n].isalpha() and self.origin(n))]
            for glyph in glyphs:
                if len(glyph) > 1 and self.text[glyph[0]].isalpha():
                    glyph.sort(key=lambda n: (self._page.get_charbox(self._char(n))[0], n), reverse=True)
            self._mended[word.start() : word.end()] = [self.text[n] for n in chain.from_iterable(glyphs)]

    def mend_superscripts(self) -> None:
        """An exponent is written raised, and a footnote's mark is dropped. Neither joins the number before it."""
        text, joined = self.text, list(self.text)
        for number in _NUMBER.finditer(text):
            first, end = number.span()
            before = first - (3 if text.endswith("\r\n", 0, first) else 1)
            anchors = [before] * (before >= 0 and not text[before].isspace()) + [first] * (first < end - 1)
            if (base := next((each for each in anchors if self._is_raised(end - 1, each)), None)) is None:
                continue
            start = next(n for n in range(first, end) if self._is_raised(n, base))
            stem = base + 1 if start == first else start
            raised = text[start:end].translate(_SUPERSCRIPTS) if self._is_exponent(stem, text[start:end]) else ""
            # PDFium takes the step up or down for a new line.
            after = end + 2 * (text.startswith("\r\n", end) and abs(self._rise(end + 2, base)) < MIN_RISE)
            space = " " * text[after : after + 1].isalnum() if after > end or not raised else ""
            self._mended[stem:after] = [raised + space, *[""] * (after - stem - 1)]
            joined[stem:after] = " " * (after - stem)
        self.text = "".join(joined)

    def _is_exponent(self, stem_end: int, raised: str) -> bool:
        window = self.text, max(stem_end - 4, 0), stem_end
        if not raised[0].isdigit() or _TIMES_TEN.search(*window) or _UNIT_OR_VARIABLE.search(*window):
            return True
        has_note = re.search(rf"\n{raised}\s*[^\W\da-z]", self.text[stem_end + 2 :])
        return bool(_BASE_OF_POWER.search(*window)) and not has_note

    def _is_raised(self, index: int, base: int) -> bool:
        if self.origin(index)[1] == self.origin(base)[1] or not MIN_RISE < self._rise(index, base) < MAX_RISE:
            return False
        size = math.hypot(*self.upward(base))
        is_near = math.dist(self.origin(index), self.origin(base)) < size * (index - base + 1)
        return is_near and math.hypot(*self.upward(index)) < size

    def _rise(self, index: int, base: int) -> float:
        (x, y), (base_x, base_y), (up_x, up_y) = self.origin(index), self.origin(base), self.upward(base)
        return ((x - base_x) * up_x + (y - base_y) * up_y) / (up_x * up_x + up_y * up_y or 1)

    def _char(self, index: int) -> int:
        return int(pdfium.FPDFText_GetCharIndexFromTextIndex(self._page.raw, index))
