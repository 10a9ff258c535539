"""RapidOCR's two models, which come in its wheel. One finds lines in any script, and one reads Latin, Han and kana."""

from typing import Any

import cv2
import numpy as np
import regex
from rapidocr import RapidOCR

from xpose_ray.evidence.image_text.layout import Line, Words

MAX_SIDE_PX = 1280
# A long image keeps this much of its shorter side, as far as `MAX_DETECTED_PIXELS` allows.
LONG_IMAGE_SIDE_PX = 540
MAX_DETECTED_PIXELS = 3_000_000
# Enlarging a small image further takes longer, and finds no more words.
MIN_SIDE_PX = 320
# In the tight type of a meme, the model often ranks a space second.
MIN_SPACE_PROBABILITY = 0.1
# The model has six steps for each height of a line, so a character is never farther than this from where it is read.
CHARACTER_REACH_STEPS = 4
LEGIBLE = 0.85
# The model has Greek letters for formulas and units only. In a word, they are Greek or Cyrillic that it has misread.
_GREEK_WORD = regex.compile(r"(?!μ)\p{Greek}[\p{Greek}\p{Latin}]{2}|[\p{Greek}\p{Latin}]{2}\p{Greek}")
_OPTIONS = {
    "Global.log_level": "error",
    # The classifier that rotates lines rotates some the wrong way.
    "Global.use_cls": False,
    # Images are scaled here, so that a long one keeps its detail.
    "Global.use_preprocess_img": False,
    "Det.limit_side_len": 32,
    "Global.width_height_ratio": -1,
    "Global.min_height": 96,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
}


class Rapid:
    def __init__(self, threads: int) -> None:
        options = _OPTIONS | {"EngineConfig.onnxruntime.intra_op_num_threads": threads}
        engine: Any = RapidOCR(params=options)
        # It loads a model when that is first used.
        engine(np.zeros((48, 48, 3), np.uint8), use_det=False, use_rec=True)
        self._engine, self._characters = engine, engine.text_rec.postprocess_op.character

    def find(self, pixels: np.ndarray) -> list[Line]:
        """The lines, not yet read or rotated the right way up. They are cut from the image at its full size."""
        short, long = sorted(pixels.shape[:2])
        scale = min(max(MAX_SIDE_PX / long, LONG_IMAGE_SIDE_PX / short), max(1, MIN_SIDE_PX / short))
        scale = min(scale, (MAX_DETECTED_PIXELS / (short * long)) ** 0.5)
        smoothing = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        blue_first = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=smoothing)[:, :, ::-1].copy()
        boxes = getattr(self._engine(blue_first, use_det=True, use_rec=False), "boxes", None)
        lines = [Line(pixels, np.asarray(box / scale, np.float32)) for box in (() if boxes is None else boxes)]
        return [line for line in lines if min(line.width, line.height) >= 2]

    def read(self, line: Line) -> Words:
        """The model passes over a script that it does not know, so confidence also falls with what it left unread."""
        batch = line.crop[np.newaxis, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 127.5 - 1
        (steps,) = self._engine.text_rec.session(batch)
        # The first class is CTC's blank, and the last is the space.
        best, space = steps.argmax(axis=1), steps.shape[1] - 1
        best[(best == 0) & (steps[:, space] > MIN_SPACE_PROBABILITY)] = space
        emitted = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
        printed = emitted[best[emitted] != space]
        if not len(printed):
            return Words()
        covered = np.abs(np.arange(len(best))[:, np.newaxis] - printed).min(axis=1) <= CHARACTER_REACH_STEPS
        text = "".join(self._characters[index] for index in best[emitted])
        confidence = 0 if _GREEK_WORD.search(text) else float(steps[printed].max(axis=1).mean() * covered.mean())
        return Words(" ".join(text.split()), confidence, confidence >= LEGIBLE)
