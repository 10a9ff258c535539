"""A PDF's title and text. A scan has none."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import pypdfium2

from xpose_ray.web.pdf_lines import Line, body_size, page_lines

MAX_TITLE_CHARS = 150
MAX_NOTE_SIZE = 0.95

_FILE_NAME = re.compile(r"\.\w{3,4}\Z|\A(?:untitled|microsoft word|document\d*\Z)", re.IGNORECASE)
_NOTE_MARK = re.compile(r"[\d*†‡]")
_WORD = re.compile(r"[^\W_]+")
_LINE_END_HYPHEN = re.compile(r"(?<=[^\W_])([-\u2010\xad])\n(?=([^\W_]+))")
_WORD_AT_END = re.compile(r"[^\W_]+\Z")
# These programs break words unless they are told not to.
_TYPESETTERS = re.compile("TeX|dvip|InDesign|Quark|groff")

# Running lines lie in this share of the page's height, on this many baselines at most.
MARGIN_SHARE, MAX_ROWS = 0.2, 3
# They stand further from the body than this many times their font's size.
MIN_GAP = 1.6
# In the body's own font, they also stand further from it than this many times its lines' spacing.
MIN_GAP_IN_LINES = 1.3
SAME_PLACE_POINTS = 1.5
MAX_NUMBER_SIZE = 1.15

_NUMBER = re.compile(r"(?<!\d)\d{1,4}(?!\d)")
_ROMAN_NUMBER = re.compile(r"[ivxl]{1,6}")


def title_and_text(data: bytes) -> tuple[str, str]:
    document = pypdfium2.PdfDocument(data)
    pages = _without_running_lines([page_lines(page) for page in document])
    title, *makers = (" ".join(document.get_metadata_value(name).split()) for name in ("Title", "Creator", "Producer"))
    text = _with_whole_words("\n".join(line.text for line in _reading_order(pages)), makers)
    return title if title and not _FILE_NAME.search(title) else text.partition("\n")[0][:MAX_TITLE_CHARS], text


def _reading_order(pages: Sequence[Sequence[Line]]) -> Iterator[Line]:
    """Footnotes that would stand in the middle of a sentence go to the end."""
    small = MAX_NOTE_SIZE * body_size(pages)
    notes: list[Line] = []
    for lines in pages:
        end = max((n for n, line in enumerate(lines, 1) if line.size >= small), default=len(lines))
        if end == len(lines) or not _NOTE_MARK.match(lines[end].text) or lines[end - 1].text[-1] in ".!?。":
            end = len(lines)
        yield from lines[:end]
        notes += lines[end:]
    yield from notes


def _with_whole_words(text: str, makers: Sequence[str]) -> str:
    """A hyphen at a line's end may break a word or belong to a compound. The rest of the document says which."""
    breaks = list(_LINE_END_HYPHEN.finditer(text))
    if not breaks:
        return text
    lowered = text.lower().replace("\u2010", "-")
    words = Counter(_WORD.findall(lowered))
    compounds = {(_word_before(lowered, each.start()), each[1]) for each in re.finditer(r"-([^\W_]+)", lowered)}
    halves = {each.start(): (_word_before(text, each.start()), each[2]) for each in breaks}
    # Browsers break words with a hyphen of their own, so that a plain one is always the author's.
    kinds = {each[1] for each in breaks if "".join(halves[each.start()]).lower() in words}
    kinds |= {"-"} if any(map(_TYPESETTERS.search, makers)) else {"\u2010"}

    def mended(found: re.Match[str]) -> str:
        first, second = halves[found.start()]
        if found[1] == "\xad" or (first + second).lower() in words:
            return "" if (first + second).isalpha() else "-"
        is_compound = (
            (first.lower(), second.lower()) in compounds
            or not (first + second).isalpha()
            or first[-1].isupper() != second[0].isupper()
            or all(len(half) > 2 and words[half.lower()] > pieces[half.lower()] for half in (first, second))
        )
        return "-" if is_compound or found[1] not in kinds else ""

    pieces = Counter(half.lower() for pair in halves.values() for half in pair)
    return _LINE_END_HYPHEN.sub(mended, text).replace("\xad", "")


def _word_before(text: str, end: int) -> str:
    return "".join(_WORD_AT_END.findall(text, max(end - 40, 0), end))


class _Row(NamedTuple):
    """The lines on one baseline in a margin."""

    lines: list[Line]
    is_set_apart: bool
    keys: set[Hashable]
    """Its text, and each number that may be the page's as its distance from the page's index."""

    @property
    def place(self) -> tuple[int, float]:
        return round(self.lines[0].y), self.lines[0].size


def _without_running_lines(pages: Sequence[Sequence[Line]]) -> list[list[Line]]:
    """Headers, footers and page numbers would break a sentence that goes over the page.

    A line runs if a page nearby has it in the same place. Odd and even pages may each have their own.
    """
    running: list[set[Line]] = [set() for _ in pages]
    size = body_size(pages)
    for is_head in (True, False):
        margins = [_margin(lines, index, is_head, size) for index, lines in enumerate(pages)]
        found = [
            _running(rows, [row for near in (*margins[max(n - 2, 0) : n], *margins[n + 1 : n + 3]) for row in near])
            for n, rows in enumerate(margins)
        ]
        # A header that names a section of one page does not recur, but it stands where the other headers do.
        places = Counter(rows[0].place for rows in found if rows)
        for lines, rows, own in zip(running, margins, found, strict=True):
            in_place = [row for row in rows[:1] if row.is_set_apart and 3 * places[row.place] > len(pages)]
            lines.update(line for row in own or in_place for line in row.lines)
    body = [[line for line in lines if line not in gone] for lines, gone in zip(pages, running, strict=True)]
    return body if any(body) else list(map(list, pages))


def _margin(lines: Sequence[Line], index: int, is_head: bool, body: float) -> list[_Row]:
    """From the edge inwards."""
    rest, rows = sorted(lines, key=lambda line: line.y, reverse=is_head), list[_Row]()
    steps = [step for a, b in pairwise(rest) if body < (step := abs(a.y - b.y)) < 3 * body]
    spacing = median_low(steps or [0])
    while rest and len(rows) < MAX_ROWS and abs(rest[0].height_share - is_head) < MARGIN_SHARE:
        first = rest[0]
        level = [line for line in rest if abs(line.y - first.y) <= first.size / 2] or [first]
        rest = rest[len(level) :]
        text = " ".join(line.text for line in level)
        keys: set[Hashable] = {"i" if _ROMAN_NUMBER.fullmatch(text) else text}
        # Headings such as "Example 2" may keep step with the pages too, but are larger than the body.
        for number in _NUMBER.finditer(text if first.size <= MAX_NUMBER_SIZE * body else ""):
            offset, around = int(number[0]) - index, (text[: number.start()], text[number.end() :])
            keys.add((offset, around))
            # The words beside a header's number change with the section. At the foot, such a line may be a footnote.
            keys |= {offset} if is_head and not around[1] and text.count(" ") > 1 else set()
        gap = max(MIN_GAP * first.size, MIN_GAP_IN_LINES * spacing * (first.size == body))
        is_set_apart = not rest or abs(rest[0].y - first.y) > gap
        rows.append(_Row(level, is_set_apart, keys))
    return rows


def _running(rows: Sequence[_Row], nearby: Sequence[_Row]) -> Sequence[_Row]:
    """A line of the body may recur too, as a table's heading does, but no gap sets it apart."""
    count = 0
    for number, row in enumerate(rows, 1):
        level = [other for other in nearby if abs(other.lines[0].y - row.lines[0].y) <= SAME_PLACE_POINTS]
        if not any(row.keys & other.keys for other in level):
            break
        count = number if row.is_set_apart else count
    return rows[:count]
