"""What a zero-shot judge is given, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image


@dataclass(frozen=True)
class Case:
    text: str
    images: Sequence[Image.Image]
    quotes: Sequence[str]


@dataclass(frozen=True)
class Judgement:
    probability: float
    """That the post is misleading. It is not calibrated."""
    influences: Sequence[float | None]
    """For each quote, how far the probability falls without it; None where that was not tried."""
    reasoning: str | None = None
