"""Tells what a screenshot says from the app around it: names, buttons, times and counts.

Apps differ in their words, and agree in their typography. What was posted is set in one style, and the rest is short,
and smaller, fainter, bolder or coloured.
"""

from collections.abc import Sequence

import numpy as np
import regex

from xpose_ray.evidence.image_text.layout import Block
from xpose_ray.evidence.image_text.lines import Line
from xpose_ray.text.terms import terms

# Lengths are in a line's heights, so that they mean the same in every script. This is about 45 letters.
MIN_PROSE_LENGTH = 18
# Chinese and Japanese say as much in less room.
MIN_PROSE_TERMS = 10
# A line with less than this share of the strongest contrast on the page is faint.
FAINT = 0.8
# Bold type has strokes this many times as wide as regular type of its size.
BOLD = 1.25
_CLOCK = r"\d{1,2}:\d\d(?: ?[AaPp]\.?[Mm]\.?)?"
_HANDLE = regex.compile(r"@[\w.]+")
_TIME = regex.compile(rf"^{_CLOCK}\W*$|{_CLOCK} ?[·•-] ?\S.*\d|[·•] ?{_CLOCK}|@\w.*[·•]")
_COUNTS = regex.compile(r"(?:\d[\d.,]*+ ?[\p{L}\p{M} ]{0,22}[·• ]*){2,}")
_SENTENCE = regex.compile(r"(?:\S \S|\p{Lo}{3}).*\p{Sentence_Terminal}[\p{Pf}\p{Pe}\p{So}\"' ]*$")
# The ticks after it may be read as letters.
_LAST_CLOCK = regex.compile(rf" ?{_CLOCK}[\WvV]*$")


def without_interface(blocks: Sequence[Block]) -> list[str]:
    """The paragraphs' texts, which are all kept unless the image is a screenshot."""
    plain = [block for block in blocks if block.main_line.look.is_on_plain_ground]
    strongest = max((block.main_line.look.contrast for block in plain), default=0)
    faint = [block for block in plain if block.main_line.look.contrast < FAINT * strongest]
    prose = [block for block in plain if _is_prose(block, block in faint)]
    labels = [block for block in plain if block not in prose]
    # Every app shows some handles, times or counts.
    stamps = [block for block in labels if _is_stamp(block, block in faint)]
    names = [block for block in labels if block not in stamps and any(_is_name(block, each) for each in stamps)]
    others = [block for block in plain if block not in stamps + names]
    # One stamp alone may be a watermark or a source.
    signs = sum(len(block.lines) for block in stamps + names)
    if not others or (signs < 2 and not any(_TIME.search(stamp.text) for stamp in stamps)):
        return list(map(_without_time_sent, blocks))

    # Buttons stand in a row.
    alone = [block for block in others if not any(block.is_beside(each) for each in others if each is not block)]

    def rank(block: Block) -> tuple[float, ...]:
        """The longest prose, or else the first line in plain type that has its row to itself."""
        if block in prose:
            return block not in faint, True, sum(line.width * line.height for line in block.lines)
        is_grey = np.ptp(block.main_line.look.ink) < 60
        is_bold = _boldness(block) > BOLD * min(map(_boldness, stamps))
        return block not in faint, False, is_grey, block in alone, not is_bold, -block.start[1]

    body = max(others, key=rank)
    posted = [body, *prose, *(block for block in alone if _goes_with(block, body, stamps))]
    interface = [block for block in plain if block not in posted]
    authors = {block.text for block in interface}
    return [_without_author(_without_time_sent(block), authors) for block in blocks if block not in interface]


def _is_prose(block: Block, is_faint: bool) -> bool:
    """Faint type must be long to count, since a prompt to reply is a faint sentence."""
    is_long = sum(line.length for line in block.lines) > MIN_PROSE_LENGTH or len(terms(block.text)) >= MIN_PROSE_TERMS
    if _SENTENCE.search(_without_time_sent(block)):
        return is_long or not is_faint
    is_wrapped = len(block.lines) > 2 or (len(block.lines) == 2 and block.lines[0].length > MIN_PROSE_LENGTH / 2)
    if is_faint or _TIME.search(block.text):
        is_wordy = len(terms(block.text)) >= MIN_PROSE_TERMS and len(regex.findall(r"\d+", block.text)) < 2
        return is_wordy or (is_long and len(block.lines) > 2)
    return is_wrapped or (is_long and not _COUNTS.fullmatch(block.text))


def _is_stamp(block: Block, is_faint: bool) -> bool:
    has_handle = any(_HANDLE.fullmatch(line.words.text) for line in block.lines)
    return has_handle or bool(_TIME.search(block.text) or (is_faint and regex.search(r"[\d@]", block.text)))


def _is_name(block: Block, stamp: Block) -> bool:
    """A name is just above its handle, or before it."""
    is_before = block.start[0] < stamp.start[0] if block.is_beside(stamp) else block.start[1] < stamp.start[1]
    return stamp.text.startswith("@") and is_before and max(block.gaps(stamp) / (2, 0.5)) < 1


def _boldness(block: Block) -> float:
    return block.main_line.look.stroke_px / block.main_line.height


def _goes_with(block: Block, body: Block, stamps: Sequence[Block]) -> bool:
    """Whether a short paragraph is a headline, or is set as the body is."""
    own, main = block.main_line, body.main_line
    size, weight = own.height / main.height, own.look.stroke_px / main.look.stroke_px
    has_style = own.has_ink_of(main) and 0.8 < size < 1.25 and 0.87 < weight < 1.15 and block.gaps(body)[0] < 0
    is_footer = bool(_COUNTS.fullmatch(block.text)) and block.gaps(body)[1] > 1.5
    # An author's name has the post's age right under it, where a chat puts a message's time at the far end.
    is_header = any(
        block.start[1] < stamp.start[1] < body.start[1] and np.abs(stamp.start - block.start).max() < 1.5 * own.height
        for stamp in stamps
    )
    return (size > 1.4 and weight > 1.4) or (has_style and not (is_header or is_footer))


def _without_author(text: str, authors: set[str]) -> str:
    """Instagram starts a caption with its author's handle."""
    first, _, rest = text.partition(" ")
    return rest if first in authors and first.islower() else text


def _without_time_sent(block: Block) -> str:
    """A chat ends a message's last line with its time, in fainter ink."""
    text, line = _LAST_CLOCK.sub("", block.text), block.lines[-1]
    if text in ("", block.text):
        return block.text
    _, top, bottom, _ = line.corners
    back = line.direction * line.height
    end = Line(line.pixels, np.array([top - back, top, bottom, bottom - back], np.float32))
    return text if end.look.contrast < FAINT * line.look.contrast else block.text
