"""A line of text in an image: where it is, how it looks and what it says."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

# The height at which both recognisers are shown a line.
LINE_HEIGHT_PX = 48
MAX_LINE_WIDTH_PX = 4800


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
