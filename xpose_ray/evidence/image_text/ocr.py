"""Reads an image: finds its lines, rotates them upright, reads them in their script, and keeps what it states."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import regex

from xpose_ray.common.images import load_image
from xpose_ray.common.kept_models import kept
from xpose_ray.evidence.image_text import scripts
from xpose_ray.evidence.image_text.layout import Block, Line, Words, paragraphs
from xpose_ray.evidence.image_text.rapid import MAX_SIDE_PX, Rapid
from xpose_ray.evidence.image_text.screenshots import Page

# Below this confidence, another way to read a line is tried.
SURE = 0.9
# The way up and the script are judged by this many of the largest lines.
SAMPLE_LINES = 2
# Less is a sign, a texture or small print. A length is in a line's heights, and this one is about three words.
MIN_PASSAGE_LENGTH = 6
MIN_PASSAGE_SHARE = 0.5
MIN_PASSAGE_HEIGHT_PX = 16
# A texture in a photograph is often read as a lone character.
_HAS_A_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]")


class Reading(NamedTuple):
    statement: str = ""
    all_text: str = ""
    """Every paragraph on a line of its own, with those that are no part of the statement."""
    has_unread_text: bool = False


class Ocr:
    def __init__(self, threads: int) -> None:
        self._rapid = Rapid(threads)

    def read(self, data: bytes, packs: Mapping[str, str]) -> Reading:
        """`packs` are Tesseract's, by script."""
        lines = self._rapid.find(np.asarray(load_image(data, MAX_SIDE_PX, on_contrast=True)))
        if not lines:
            return Reading()
        lines = self._read_upright(_aligned(lines))
        if is_vietnamese := _is_vietnamese(lines):
            lines = [Line(line.pixels, line.corners) for line in lines]
        packs = {script: pack for script, pack in packs.items() if (script == "Vietnamese") == is_vietnamese}
        if doubtful := _passage(lines, [line for line in lines if line.words.confidence < SURE]):
            lines = self._read_in_other_script(lines, _largest(doubtful), packs)
        return _reading(lines)

    def _read(self, lines: list[Line]) -> list[Line]:
        for line in lines:
            line.words = self._rapid.read(line)
        return lines

    def _read_upright(self, lines: list[Line]) -> list[Line]:
        sample = self._read(_largest(lines))
        if _confidence(sample) < SURE:
            rotated = self._read([line.rotated(2) for line in sample])
            if _confidence(rotated) > max(_confidence(sample) + 0.05, 0.8):
                return self._read([line.rotated(2) for line in lines])
        self._read([line for line in lines if line not in sample])
        return lines

    def _read_in_other_script(self, lines: list[Line], sample: list[Line], packs: Mapping[str, str]) -> list[Line]:
        if not (found := scripts.identify(sample, packs)):
            return lines
        script, is_upside_down = found
        if is_upside_down:
            lines = [line.rotated(2) for line in lines]
            lines = lines if script == "Vietnamese" else self._read(lines)
        for line, words in zip(lines, scripts.read_in(script, packs[script], lines, self._rapid.read), strict=True):
            # Cyrillic capitals can pass for Latin ones, so RapidOCR's reading stays only if it is far better.
            if words.is_legible and (not line.words.is_legible or words.confidence > line.words.confidence - 0.15):
                line.words = words
        return lines


def _reading(lines: Sequence[Line]) -> Reading:
    blocks = paragraphs(lines, _direction(lines))
    illegible = set(_passage(lines, [line for line in lines if not line.words.is_legible]))
    # Beside a passage in another script, a line that seems to be read may only resemble Latin letters.
    lost = [line for block in blocks if illegible & set(block.lines) or not _is_legible(block) for line in block.lines]
    unread = set(_passage(lines, lost))
    for line in lost:
        line.words = Words()
    # An unread passage keeps its place, or a screenshot's buttons would be taken for what was posted.
    page = Page([block for block in blocks if block.text or unread & set(block.lines)])
    # A wrong figure would refute a true post, and so might the rest of its paragraph without it.
    doubtful = [block for block in blocks if any(line.words.has_doubtful_figure for line in block.lines)]
    withheld = {row for block in doubtful for row in block.parts} & set(page.posted)
    statement = page.statement([row for row in page.posted if row.text and row not in withheld])
    if not _HAS_A_WORD.search(statement):
        return Reading(has_unread_text=bool(unread or withheld))
    return Reading(statement, "\n".join(block.text for block in blocks if block.text), bool(unread or withheld))


def _aligned(lines: Sequence[Line]) -> list[Line]:
    """Each is rotated to run the same way as most of the text, or along its own length if it clearly lies across."""
    lengthwise = [line if line.length >= 1 else line.rotated(-1) for line in lines]
    direction = _direction(lengthwise)
    return [
        max(map(line.rotated, (0, 2) if line.length > 2 else range(4)), key=lambda each: each.direction @ direction)
        for line in lengthwise
    ]


def _direction(lines: Sequence[Line]) -> np.ndarray:
    """That of the line with which most of the text agrees."""
    directions, widths = np.array([line.direction for line in lines]), [line.width * line.length for line in lines]
    direction = directions[((directions @ directions.T).clip(0) ** 50 @ widths).argmax()]
    # A box is often a degree or two off, which would tilt a whole page that is straight.
    return direction.round() if np.abs(direction).min() < 0.05 else direction


def _area(lines: Iterable[Line]) -> float:
    return sum(line.width * line.height for line in lines)


def _largest(lines: Sequence[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: -line.width)[:SAMPLE_LINES]


def _confidence(lines: Sequence[Line]) -> float:
    return fmean([line.words.confidence for line in lines], [line.width for line in lines])


def _passage(lines: Sequence[Line], some: Sequence[Line]) -> list[Line]:
    """Those of `some` that a person could read, if they are enough of the image's text to state something."""
    clear = [line for line in some if line.height >= MIN_PASSAGE_HEIGHT_PX and line.length > 2.5]
    # Ornaments and textures are taken for lines too, so a line on plain ground counts twice.
    counted = clear + [line for line in clear if line.look.is_on_plain_ground]
    is_long = sum(line.length for line in counted) >= MIN_PASSAGE_LENGTH
    return clear if is_long and _area(counted) >= MIN_PASSAGE_SHARE * _area(lines) else []


def _is_vietnamese(lines: Sequence[Line]) -> bool:
    accented = [line for line in lines if not line.words.text.isascii() and line.words.confidence > 0.7]
    text = " ".join(line.words.text for line in accented)
    return _area(accented) >= _area(lines) / 4 and scripts.is_vietnamese(text)


def _is_legible(block: Block) -> bool:
    """A sentence with a line missing may say the opposite, but over a photograph the line may be an ornament."""
    share = 0.8 if block.look.is_on_plain_ground else 0.4
    return _area(line for line in block.lines if line.words.is_legible) > share * _area(block.lines)


kept_ocr = kept(Ocr)
