"""Tells what a screenshot says from the app around it: names, buttons, times and counts.

A stray name only keeps a post from being confirmed, while a lost word can turn it into its opposite. So a row is left
out only if its form and its place show it to be the app's. Apps differ in their words, so none are looked for.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile

import numpy as np
import regex

from xpose_ray.evidence.image_text.layout import MAX_LINE_GAP, Block, Line, look_alike
from xpose_ray.text.terms import terms

# Lengths are in a line's heights, so that they mean the same in every script. This is about 45 letters.
MIN_PROSE_LENGTH = 18
# Chinese and Japanese say as much in less room.
MIN_PROSE_TERMS = 10
# A grey line with less than this share of the strongest contrast on the page is faint.
FAINT = 0.8
# Bold type has strokes this many times as wide as regular type of its size.
BOLD = 1.25
# A line that is this many times as high as the app's own is a headline.
HEADLINE = 1.6
_CLOCK = r"\d{1,2}:\d\d(?: ?[AaPp]\.?[Mm]\.?)?"
_HANDLE = regex.compile(r"@[\w.]+")
_BYLINE = regex.compile(r"(?:\S+ ){0,5}@[\w.…]+ ?[·•] ?(?:\S+ ?){1,4}")
_DATELINE = regex.compile(rf"{_CLOCK} ?[·•-] ?\S.*\d|[·•] ?{_CLOCK}")
_AGE = regex.compile(rf"[·•]|{_CLOCK}|^\S+(?: \S+){{,2}}$")
_DOT = regex.compile("[·•]")
_COUNT = regex.compile(r"(\d[\d.,]*+ ?[\p{L}\p{M} ]{0,22}[·• ]*)+")
_TAGS = regex.compile(r"(?:[@#]\w++|\W)++")
_SENTENCE = regex.compile(r"(?:\S \S|\p{Lo}{3}).*\p{Sentence_Terminal}[\p{Pf}\p{Pe}\p{So}\"' ]*$")
# The ticks after it may be read as letters.
_LAST_CLOCK = regex.compile(rf" ?{_CLOCK}[\WvV]*$")


class Page:
    """An image's rows of text from top to bottom. Those over a photograph are never the app's."""

    def __init__(self, paragraphs: Sequence[Block]) -> None:
        self._in_order = [row for paragraph in paragraphs for row in paragraph.parts]
        self._rows = sorted(self._in_order, key=lambda row: row.middle[1])
        self._plain = [row for row in self._rows if row.look.is_on_plain_ground]
        faintest = FAINT * max((row.look.contrast for row in self._plain), default=0)
        pale = [row for row in self._rows if row.look.contrast < faintest and not _is_coloured(row)]
        # A message, by its last row. Its time is on a row of its own, or else at the end of that one.
        times = {time: row for time in pale if (row := self._sent_at(time, pale))}
        self._messages = {*times.values(), *(row for row in self._plain if _without_time(row) != row.text)}
        prose = [
            each for each in paragraphs if self._messages & {*each.parts} or _is_prose(each, each.parts[0] in pale)
        ]
        self._prose = {row for each in prose for row in each.parts if not _BYLINE.fullmatch(row.text)} - times.keys()
        self._labels = [row for row in self._plain if row not in self._prose]
        self._faint = [row for row in self._labels if row in pale]
        self._stamps = [row for row in self._labels if _is_stamp(row, row in pale)]
        self._headers = {stamp: name for stamp in self._stamps if (name := self._name_of(stamp))}
        is_dated = any(_DATELINE.search(row.text) or _DOT.search(row.text) for row in self._stamps)
        self._is_app = bool(self._headers or self._messages or is_dated or any(map(self._author_of, self._rows)))
        self._left_out = self._interface() | times.keys() if self._is_app else self._small_print()
        self._left_out |= self._quoted()
        self.posted = [row for row in self._in_order if row not in self._left_out]

    def statement(self, rows: Sequence[Block]) -> str:
        """Of some of `posted`. A meme's sentence runs from top to bottom, while an app's paragraphs are apart."""
        text = "".join(self._text(upper) + self._joint(upper, lower) for upper, lower in pairwise(rows))
        text += self._text(rows[-1]) if rows else ""
        # Without a stop and a capital, a message would be taken to continue the one before.
        return regex.sub(r"(?<=\.\n\n)\p{Ll}", lambda letter: letter.group().upper(), text)

    def _text(self, row: Block) -> str:
        return _without_time(row).split(" ", 1)[-1] if self._author_of(row) else _without_time(row)

    def _joint(self, upper: Block, lower: Block) -> str:
        between = [row for row in self._left_out if upper.end[1] < row.middle[1] < lower.start[1]]
        if upper in self._messages or self._headers.keys() & between:
            return ".\n\n" if self._text(upper)[-1].isalnum() else "\n\n"
        is_spaced = upper.gaps(lower)[1] > MAX_LINE_GAP and look_alike(upper.main_line, lower.main_line)
        return "\n\n" if self._is_app and (between or is_spaced) else " "

    def _above(self, row: Block) -> list[Block]:
        """The nearest is first."""
        return [each for each in reversed(self._rows) if each.middle[1] < row.start[1]]

    def _below(self, row: Block) -> list[Block]:
        return [each for each in self._rows if each.middle[1] > row.end[1]]

    def _sent_at(self, time: Block, pale: Sequence[Block]) -> Block | None:
        """A chat puts a message's time at the far end of its last row, or under that."""
        if not _LAST_CLOCK.search(time.text) or len(_LAST_CLOCK.sub("", time.text).split()) > 1:
            return None
        row = next((row for row in reversed(self._plain) if row.start[1] < time.middle[1] and row not in pale), None)
        is_at_end = row and time.start[0] > row.middle[0] and row.gaps(time)[1] < 1.5 and time.height < row.height
        return row if is_at_end else None

    def _name_of(self, stamp: Block) -> Block | None:
        """A name is just above or before its handle or the post's age. It continues no text, and the post is below."""
        if all(row in self._stamps for row in self._below(stamp)):
            return None
        if _BYLINE.fullmatch(stamp.text) and not stamp.text.startswith("@"):
            return stamp
        for row in self._labels:
            if row in self._stamps or max(row.gaps(stamp) / (2, 0.5)) > 1 or row.height > HEADLINE * stamp.height:
                continue
            is_aligned = min(abs(row.start[0] - stamp.start[0]), abs(row.end[0] - stamp.end[0])) < row.height
            is_before = row.start[0] < stamp.start[0] if row.is_beside(stamp) else row.start[1] < stamp.start[1]
            is_name = stamp.text.startswith("@") or (_is_bolder(row, stamp) and _AGE.search(stamp.text))
            goes_on = any(max(row.gaps(each)) < 0.5 and each not in self._faint for each in self._above(row))
            if is_before and (is_aligned or row.is_beside(stamp)) and is_name and not goes_on:
                return row
        return None

    def _author_of(self, row: Block) -> Block | None:
        """Instagram starts a caption with its author's handle, which also heads the post."""
        first, _, rest = row.text.partition(" ")
        if not (rest and first.islower() and self._stamps):
            return None
        return next((each for each in self._above(row) if each.text == first and each in self._labels), None)

    def _small_print(self) -> set[Block]:
        """A card's handle and date. One stamp alone may be a watermark or a source."""
        small = {row for row in self._stamps if row.height < 0.9 * max(each.height for each in self._plain)}
        return {row for row in small if not self._is_within(row, small)} if len(small) > 1 else set()

    def _interface(self) -> set[Block]:
        names = set(self._headers.values()) | set(filter(None, map(self._sender_of, self._messages)))
        found = set(self._stamps + self._faint)
        for caption in self._rows:
            if author := self._author_of(caption):
                names.add(author)
                found |= {row for row in self._above(caption)[:1] if _COUNT.fullmatch(row.text)}
        found |= self._top_bars(names)
        for row in self._labels:
            if any(row.is_beside(name) or row.text == name.text for name in names) or self._is_footer(row, names):
                found.add(row)
        return found - {row for row in self._faint if row not in self._headers and self._is_within(row, found)}

    def _sender_of(self, message: Block) -> Block | None:
        """A chat may head a message with its sender's name, in small, bold and coloured type."""
        own = reversed(list(takewhile(lambda row: row not in self._messages, self._above(message))))
        heads = takewhile(lambda row: row not in self._prose, own)
        names = (row for row in heads if row.height < message.height and _is_bolder(row, message))
        return next((row for row in names if _is_coloured(row) and _is_words(row)), None)

    def _top_bars(self, names: set[Block]) -> set[Block]:
        """The phone's and the app's titles are short, and above the first name or on a chat's bar of another colour."""
        first = next((row for row in self._rows if row in names or row in self._prose), None)
        if not first:
            return set()
        above = [row for row in self._above(first) if row in self._labels and row.height < HEADLINE * first.height]
        if first in names:
            widest = max((row.main_line.width for row in self._below(first)), default=0)
            return set(above) if all(row.main_line.width < widest for row in above) else set()
        return {row for row in above if self._messages and np.abs(row.look.ground - first.look.ground).max() > 20}

    def _is_footer(self, row: Block, names: set[Block]) -> bool:
        """Counts and rows of buttons follow the post's time. X puts a blue link to a translation before it."""
        above = list(takewhile(lambda each: each not in names, self._above(row)))
        text = next((each for each in above if each not in self._faint and each not in self._stamps), None)
        below, counts = self._below(row), _COUNT.fullmatch(row.text)
        if not text or self._prose.intersection(below):
            return False
        last = next((each for each in above if each in self._prose), text)
        if any(each in self._stamps for each in above[: above.index(last)]):
            return bool(counts) or any(row.is_beside(each) for each in self._labels if each is not row)
        if below and _DATELINE.search(below[0].text) and _is_words(row) and row.height < 1.05 * text.height:
            return _is_coloured(row) and row.look.ink.argmax() == 2
        return bool(counts and len(counts.captures(1)) > 1 and row.gaps(text)[1] > 1.5)

    def _is_within(self, row: Block, interface: set[Block]) -> bool:
        """Whether a faint row opens the post, lies within it, or adjoins it in type as large."""
        if regex.search("[@·•]", row.text):
            return False
        if row not in self._stamps and self._headers.keys() & self._above(row)[:1]:
            return True
        around = [each for each in self._above(row)[:1] + self._below(row)[:1] if each not in interface]
        if len(around) == 2 and around[0] not in self._messages and not _SENTENCE.search(around[0].text):
            return 2 * row.height > max(each.height for each in around)
        is_count = _COUNT.search(row.text) and len(row.text.split()) > 2
        return not is_count and any(
            row.gaps(each)[1] < MAX_LINE_GAP and row.look.stroke_px > 0.92 * each.look.stroke_px for each in around
        )

    def _quoted(self) -> set[Block]:
        """A quoted post has a header of its own, and is indented under the words of the post that quotes it."""
        quoted: set[Block] = set()
        for stamp, name in self._headers.items():
            since = takewhile(lambda row: row not in self._stamps, self._above(name))
            if own := [row for row in since if row not in self._left_out and not _TAGS.fullmatch(row.text)]:
                margin = min(row.start[0] for row in own) + 0.3 * own[0].height
                below = [row for row in self._below(stamp) if row not in self._left_out]
                end = next((index for index, row in enumerate(below) if row.start[0] < margin), None)
                quoted.update(below[:end])
        return quoted


def _is_prose(paragraph: Block, is_faint: bool) -> bool:
    """Faint type must be long or a plain sentence, since "2 min." and "Write a comment..." are faint too."""
    text, lines = paragraph.text, paragraph.lines
    is_wordy = len(terms(text)) >= MIN_PROSE_TERMS
    is_long = sum(line.length for line in lines) > MIN_PROSE_LENGTH or is_wordy
    # A passage that could not be read has no text.
    if not text or _SENTENCE.search(text):
        return is_long or not is_faint or not regex.search(r"^$|[\d…]|\.\.", text)
    if is_faint or _DATELINE.search(text):
        return (is_wordy and len(regex.findall(r"\d+", text)) < 2) or (is_long and len(lines) > 2)
    is_wrapped = len(lines) > 2 or (len(lines) == 2 and lines[0].length > MIN_PROSE_LENGTH / 2)
    return is_wrapped or (is_long and not _COUNT.fullmatch(text))


def _is_stamp(row: Block, is_faint: bool) -> bool:
    """A handle, a time or a count. In full ink, a time is the app's only if a dot parts it from the rest."""
    if is_faint:
        return bool(regex.search(r"[\d@]", row.text))
    is_dated = _DATELINE.search(row.text) and _DOT.search(row.text)
    return bool(is_dated or _BYLINE.fullmatch(row.text) or (_HANDLE.fullmatch(row.text) and not _is_coloured(row)))


def _is_coloured(row: Block) -> bool:
    return bool(np.ptp(row.look.ink) > 60)


def _is_words(row: Block) -> bool:
    """As against tags, links and figures."""
    return not regex.search(r"[@#/\d]|\.\w", row.text)


def _is_bolder(row: Block, other: Block) -> bool:
    return row.look.stroke_px / row.height > BOLD * other.look.stroke_px / other.height


def _without_time(row: Block) -> str:
    """A chat ends a message's last line with its time, in fainter ink."""
    text, line = _LAST_CLOCK.sub("", row.text), row.lines[-1]
    if text in ("", row.text):
        return row.text
    _, top, bottom, _ = line.corners
    back = line.direction * line.height
    end = Line(line.pixels, np.array([top - back, top, bottom, bottom - back], np.float32))
    return text if end.look.contrast < FAINT * row.look.contrast else row.text
