"""RapidOCR, whose two models come in its wheel."""

import numpy as np
import regex
from PIL import Image
from rapidocr import RapidOCR

from xpose_ray.common.kept_models import kept

MAX_SIDE_PX = 1280
_OPTIONS = {
    "Global.log_level": "error",
    # Posts are upright, and the classifier that turns lines over turns some the wrong way.
    "Global.use_cls": False,
    # Enlarging a small image to the default of 736 pixels takes twice as long, and finds no more words.
    "Det.limit_side_len": 320,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
}
# A texture in a photograph is often read as a lone character.
_HAS_A_WORD = regex.compile(r"[\p{L}\p{N}]{2}")


class Ocr:
    def __init__(self, threads: int) -> None:
        self._engine = RapidOCR(params=_OPTIONS | {"EngineConfig.onnxruntime.intra_op_num_threads": threads})

    def read(self, image: Image.Image) -> str:
        """Its lines from top to bottom, joined by spaces, since a meme's sentence runs over several."""
        image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
        blue_first = np.ascontiguousarray(np.asarray(image)[:, :, ::-1])
        lines = getattr(self._engine(blue_first), "txts", None) or ()
        text = " ".join(line.strip() for line in lines)
        return text if _HAS_A_WORD.search(text) else ""


@kept
def kept_ocr(threads: int) -> Ocr:
    return Ocr(threads)
