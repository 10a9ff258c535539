"""Finds which of Tesseract's scripts some lines are in, and reads them in it."""

import unicodedata
from collections.abc import Mapping, Sequence
from statistics import fmean

import cv2
import numpy as np
import regex
from PIL import Image, ImageOps

from xpose_ray.evidence.image_text.lines import Line, Words
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, read_lines
from xpose_ray.text.languages import detect_language

# A pack reads another script, or its own upside down, with less confidence than this.
MIN_SCRIPT_CONFIDENCE = 0.75
# No other pack is tried after one that is this confident.
SURE_SCRIPT_CONFIDENCE = 0.88
# Once the script is known, a line is used at this confidence.
LEGIBLE = 0.6
# Tesseract now and then misplaces a line's baseline and reads nothing, but seldom at two sizes.
SCALES = (1, 0.75)
# A Vietnamese syllable without its accents, whose vowels may have been dropped.
_SYLLABLE = regex.compile(r"(?:ngh?|[cgknpt]h|tr|[bcdđghklmnpqrstvx])?[aeiouy]{0,3}(?:ng|nh|ch|[cmnpt])?")


def is_vietnamese(text: str) -> bool:
    """Whether RapidOCR's reading is of Vietnamese. It drops most letters with tone marks, and is sure of the rest."""
    words = regex.findall(r"\p{L}+", regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", text.lower())))
    syllables = sum(bool(_SYLLABLE.fullmatch(word)) for word in words)
    if len(words) >= 5 and syllables >= 0.9 * len(words):
        return True
    return syllables > len(words) / 2 and detect_language(text.lower()) == "vi"


def identify(sample: Sequence[Line], packs: Mapping[str, str]) -> tuple[str, bool] | None:
    """The script whose pack reads the sample best, and whether the sample is upside down."""
    scores = {}
    for script, pack in packs.items():
        read = read_in(script, pack, [*sample, *(line.turned(2) for line in sample)])
        for is_upside_down, own in ((False, read[: len(sample)]), (True, read[len(sample) :])):
            scores[script, is_upside_down] = fmean([words.confidence for words in own], [line.width for line in sample])
        if max(scores.values()) >= SURE_SCRIPT_CONFIDENCE:
            break
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= MIN_SCRIPT_CONFIDENCE else None


def read_in(script: str, pack: str, lines: Sequence[Line]) -> list[Words]:
    """A reading with none of the script's letters, or with too few characters to fill its line, has no confidence."""
    shown = [(line, ImageOps.scale(image, scale)) for line in lines for image in _renderings(line) for scale in SCALES]
    best = dict.fromkeys(lines, Words())
    for (line, _), (text, confidence) in zip(shown, read_lines([image for _, image in shown], pack), strict=True):
        is_own = script == "Vietnamese" or regex.search(SCRIPTS[script].letters, text)
        if is_own and len(text) > 0.7 * line.length and confidence > best[line].confidence:
            best[line] = Words(text, confidence, confidence >= LEGIBLE)
    return list(best.values())


def _renderings(line: Line) -> list[Image.Image]:
    """Dark on light. Over a photograph the ink is not known, so both the lightest and the darkest parts are tried."""
    if line.look.is_on_plain_ground:
        levels = [np.linalg.norm(line.crop - np.median(line.crop[[0, -1]], axis=(0, 1)), axis=2) / 3**0.5]
    else:
        grey = np.asarray(Image.fromarray(line.crop).convert("L"), float)
        dark, light = np.quantile(grey, (0.05, 0.95))
        reach = max(0.45 * (light - dark), 1)
        levels = [255 * _letters(np.clip(1 - beyond / reach, 0, 1)) for beyond in (light - grey, grey - dark)]
    return [ImageOps.invert(ImageOps.autocontrast(Image.fromarray(ink.astype(np.uint8)))) for ink in levels]


def _letters(ink: np.ndarray) -> np.ndarray:
    """Leaves out the photograph's patches, which run off the line's edge or are paler than the letters."""
    _, patches = cv2.connectedComponents((ink > 0.1).astype(np.uint8), connectivity=4)
    at_edge = np.concatenate([patches[[0, -1]].ravel(), patches[:, [0, -1]].ravel()])
    return ink * np.isin(patches, np.setdiff1d(patches[ink > 0.8], at_edge))
