"""Finds which of Tesseract's scripts some lines are in, and reads them in it."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import cv2
import numpy as np
import regex
from PIL import Image, ImageOps

from xpose_ray.evidence.image_text.layout import Line, Words
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, Word, read_lines
from xpose_ray.text.languages import detect_language

# A pack reads another script, or its own upside down, with less confidence than this.
MIN_SCRIPT_CONFIDENCE = 0.75
# No other pack is tried after one that is this confident.
SURE_SCRIPT_CONFIDENCE = 0.88
# Once the script is known, a line is used at this confidence.
LEGIBLE = 0.6
# Tesseract now and then misplaces a line's baseline and reads nothing, but seldom at two sizes.
SCALES = (1, 0.75)
# A figure is used at this confidence, or if RapidOCR reads the same. Tesseract is fairly confident of wrong ones.
SURE_FIGURE = 0.9
SURE_LATIN = 0.9
# These packs misread Latin names as figures, and the Arabic one misreads most of its own digits.
_POOR_AT_FIGURES = ("Arabic", "Devanagari", "Korean")
_OWN_DIGITS = regex.compile(r"[^\D0-9]+")
_LATIN_NAME = regex.compile(r"(?=.*[A-Z])(?=.*\w\w)[!-~]+")
_FOREIGN = regex.compile(r"[\d\p{Latin}\p{S}]|^[^\w.,:!،।-]+$")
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
        read = read_in(script, pack, [*sample, *(line.rotated(2) for line in sample)])
        for is_upside_down, own in ((False, read[: len(sample)]), (True, read[len(sample) :])):
            scores[script, is_upside_down] = fmean([words.confidence for words in own], [line.width for line in sample])
        if max(scores.values()) >= SURE_SCRIPT_CONFIDENCE:
            break
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= MIN_SCRIPT_CONFIDENCE else None


def read_in(script: str, pack: str, lines: Sequence[Line], check: Callable[[Line], Words] | None = None) -> list[Words]:
    """A reading with none of the script's letters, or with too few characters to fill its line, has no confidence.

    `check` gives a second reading of each figure or Latin name.
    """
    shown = [(line, ImageOps.scale(image, scale)) for line in lines for image in _renderings(line) for scale in SCALES]
    readings: dict[Line, list[Words]] = {line: [] for line in lines}
    for (line, _), (text, words) in zip(shown, read_lines([image for _, image in shown], pack), strict=True):
        is_own = script == "Vietnamese" or regex.search(SCRIPTS[script].letters, text)
        if is_own and words and len(text) > 0.7 * line.length:
            readings[line].append(_checked(line, text, words, check if script in _POOR_AT_FIGURES else None))
    return [_best(own) for own in readings.values()]


def _best(readings: Sequence[Words]) -> Words:
    """RapidOCR cannot check a script's own digits, so every legible reading must agree on them."""
    best = max(readings, key=lambda words: words.confidence, default=Words())
    figures = {tuple(map(int, _OWN_DIGITS.findall(words.text))) for words in readings if words.is_legible}
    return best._replace(has_doubtful_figure=True) if len(figures) > 1 else best


def _checked(line: Line, text: str, words: Sequence[Word], check: Callable[[Line], Words] | None) -> Words:
    """Latin names are taken from `check`. Words are replaced in `text`, since only that has Korean's spaces."""
    done, confidences, is_doubtful = "", [], False
    for word in words:
        before, read, text = text.partition(word.text)
        confidence = word.confidence
        if check and _FOREIGN.search(read):
            second = check(_around(word, words, line))
            may_be_latin = regex.search("[!-~]", read) and not regex.search(r"\p{Lo}", read)
            if may_be_latin and second.confidence >= SURE_LATIN and _LATIN_NAME.fullmatch(second.text):
                read, confidence = second.text, second.confidence
            elif confidence < SURE_FIGURE and _alphanumerics(read) != (_alphanumerics(second.text) or None):
                # Punctuation is seldom read with full confidence, but with next to none it may be a digit.
                is_doubtful |= bool(_alphanumerics(read)) or confidence < 0.5
        done += before + read
        confidences += [confidence] * len(read)
    confidence = fmean(confidences or [0])
    return Words(done + text, confidence, confidence >= LEGIBLE, is_doubtful)


def _alphanumerics(text: str) -> str:
    return "".join(regex.findall(r"[\d\p{Latin}%]", text))


def _around(word: Word, words: Sequence[Word], line: Line) -> Line:
    """All the room between its neighbours, since the box of a misread word often misses a letter."""
    height, width = line.crop.shape[:2]
    left = min(max((each.right for each in words if each.left < word.left), default=0), word.left) * width
    right = max(min((each.left for each in words if each.left > word.left), default=1), word.right) * width + 1
    return Line(line.crop, np.array([(left, 0), (right, 0), (right, height), (left, height)], np.float32))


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
