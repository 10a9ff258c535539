"""An image's lines of text, and their paragraphs in the order in which a person reads them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import regex

# The height at which both recognisers are shown a line.
LINE_HEIGHT_PX = 48
MAX_LINE_WIDTH_PX = 4800

# Gaps are measured in the height of a line.
MAX_WORD_GAP = 0.6
MAX_LINE_GAP = 0.7
MAX_HEIGHT_RATIO = 1.6
_RIGHT_TO_LEFT = regex.compile(r"\p{Arabic}")
_FIGURE = regex.compile(r"\W*\d[\d\W]*")


class Words(NamedTuple):
    text: str = ""
    confidence: float = 0
    """From 0 to 1."""
    is_legible: bool = False
    """Whether the recogniser that read it is right at that confidence."""
    has_doubtful_figure: bool = False
    """Whether a number or a Latin name in it may be misread, however clear the rest is."""


class Look(NamedTuple):
    ink: np.ndarray
    """Its colour, as RGB."""
    ground: np.ndarray
    contrast: float
    """The largest difference between ink and ground in any channel."""
    stroke_px: float
    """The width of the strokes, which grows with both size and boldness."""
    is_on_plain_ground: bool


@dataclass(eq=False)
class Line:
    pixels: np.ndarray
    """The whole image, as RGB."""
    corners: np.ndarray
    """Four points, clockwise from the top left of the text as it is read."""
    words: Words = field(default_factory=Words)

    @property
    def width(self) -> float:
        return float(np.linalg.norm(self.corners[1] - self.corners[0]))

    @property
    def height(self) -> float:
        return float(np.linalg.norm(self.corners[3] - self.corners[0]))

    @property
    def length(self) -> float:
        """In heights, each of which is two or three letters."""
        return self.width / self.height

    @property
    def direction(self) -> np.ndarray:
        return (self.corners[1] - self.corners[0]) / self.width

    def rotated(self, quarters: int) -> "Line":
        return Line(self.pixels, np.roll(self.corners, quarters, axis=0))

    @cached_property
    def crop(self) -> np.ndarray:
        """Upright, and `LINE_HEIGHT_PX` high."""
        width, height = round(self.width), round(self.height)
        upright = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
        transform = cv2.getPerspectiveTransform(self.corners, upright)
        crop = cv2.warpPerspective(self.pixels, transform, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        size = int(np.clip(LINE_HEIGHT_PX * self.length, 16, MAX_LINE_WIDTH_PX)), LINE_HEIGHT_PX
        return cv2.resize(crop, size, interpolation=cv2.INTER_AREA if height > LINE_HEIGHT_PX else cv2.INTER_CUBIC)

    @cached_property
    def look(self) -> Look:
        rim = self.crop[[0, 1, -2, -1]].reshape(-1, 3)
        ground = np.median(rim, axis=0)
        distance = np.abs(self.crop - ground).max(axis=2)
        darkest = distance >= np.quantile(distance, 0.97)
        contrast = max(float(distance[darkest].mean()), 1)
        cover = np.clip(distance / contrast, 0, 1)
        outline = np.hypot(*np.gradient(cover)).sum()
        stroke_px = 2 * cover.sum() / max(outline, 1) * self.height / LINE_HEIGHT_PX
        is_plain = np.quantile(np.abs(rim - ground).max(axis=1), 0.75) < 12
        return Look(self.crop[darkest].mean(axis=0), ground, contrast, float(stroke_px), bool(is_plain))


@dataclass(eq=False)
class Block:
    """Lines in reading order, and their bounds on the upright page, where x runs in the direction of reading."""

    lines: list[Line]
    start: np.ndarray
    end: np.ndarray
    parts: Sequence["Block"] = ()
    """A paragraph's rows."""

    @classmethod
    def of(cls, blocks: Sequence["Block"]) -> "Block":
        start, end = np.min([each.start for each in blocks], axis=0), np.max([each.end for each in blocks], axis=0)
        return cls([line for each in blocks for line in each.lines], start, end, blocks)

    @property
    def text(self) -> str:
        return " ".join(line.words.text for line in self.lines if line.words.is_legible)

    @cached_property
    def main_line(self) -> Line:
        return max(self.lines, key=lambda line: line.width)

    @property
    def look(self) -> Look:
        return self.main_line.look

    @property
    def height(self) -> float:
        """That of a line."""
        return self.main_line.height

    @cached_property
    def middle(self) -> np.ndarray:
        return (self.start + self.end) / 2

    def gaps(self, other: "Block") -> np.ndarray:
        """Across and down, in the smaller line's heights. An overlap is negative."""
        gaps = np.maximum(self.start, other.start) - np.minimum(self.end, other.end)
        return gaps / min(self.height, other.height)

    def is_beside(self, other: "Block") -> bool:
        return bool(self.gaps(other)[1] < -0.5)


def paragraphs(lines: Sequence[Line], direction: np.ndarray) -> list[Block]:
    """`direction` is that of the page's lines, from left to right."""
    text = "".join(line.words.text for line in lines)
    forwards = -direction if 2 * len(_RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text)) else direction
    axes = np.array([forwards, (-direction[1], direction[0])]).T
    placed = [(line, line.corners @ axes) for line in lines]
    pieces = [Block([line], corners.min(axis=0), corners.max(axis=0)) for line, corners in placed]
    rows = _joined(sorted(pieces, key=lambda piece: piece.start[0]), _is_one_row)
    return _in_reading_order(_joined(sorted(rows, key=lambda row: row.start[1] + row.end[1]), _is_one_paragraph))


def _joined(blocks: Sequence[Block], belong_together: Callable[[Block, Block], bool]) -> list[Block]:
    """Each block goes after the latest one that it continues."""
    groups: list[list[Block]] = []
    for block in blocks:
        if group := next((group for group in reversed(groups) if belong_together(group[-1], block)), None):
            group.append(block)
        else:
            groups.append([block])
    return [Block.of(group) for group in groups]


def look_alike(first: Line, second: Line) -> bool:
    """Over a photograph, the colour of ink cannot be told."""
    if max(first.height, second.height) > MAX_HEIGHT_RATIO * min(first.height, second.height):
        return False
    if not (first.look.is_on_plain_ground and second.look.is_on_plain_ground):
        return True
    has_same_ink = bool(np.abs(first.look.ink - second.look.ink).max() < 55)
    return has_same_ink and 0.75 < first.look.stroke_px / second.look.stroke_px < 1.33


def _is_one_row(first: Block, second: Block) -> bool:
    """A figure in a table belongs to the label before it, however far off."""
    if not first.is_beside(second):
        return False
    is_near = first.gaps(second)[0] < MAX_WORD_GAP or bool(_FIGURE.fullmatch(second.text))
    return is_near and look_alike(first.main_line, second.main_line)


def _is_one_paragraph(upper: Block, lower: Block) -> bool:
    across, down = upper.gaps(lower)
    return across < 0 and down < MAX_LINE_GAP and look_alike(upper.main_line, lower.main_line)


def _in_reading_order(blocks: list[Block]) -> list[Block]:
    """A recursive XY cut: the page is split at its widest gap, and each part is read before the next."""
    cuts = []
    for axis in (0, 1):
        ordered = sorted(blocks, key=lambda block: block.start[axis])
        reached = np.maximum.accumulate([block.end[axis] for block in ordered])
        for index in range(1, len(ordered)):
            if (gap := ordered[index].start[axis] - reached[index - 1]) > 0:
                before, after = ordered[:index], ordered[index:]
                # Columns stand side by side, which the messages of a chat do not.
                if axis == 1 or any(first.is_beside(second) for first, second in product(before, after)):
                    cuts.append((gap, before, after))
    if not cuts:
        return sorted(blocks, key=lambda block: block.start[1])
    _, before, after = max(cuts, key=lambda cut: cut[0])
    return _in_reading_order(before) + _in_reading_order(after)
