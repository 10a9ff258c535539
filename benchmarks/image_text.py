"""Scores the OCR on memes, ignoring case and order: python -m benchmarks.image_text [../shared/data/meme-ocr]"""

import argparse
import gzip
import json
import time
from collections import Counter
from pathlib import Path

from xpose_ray.common.images import load_image
from xpose_ray.evidence.image_text.ocr import MAX_SIDE_PX, Ocr
from xpose_ray.text.terms import terms

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data" / "meme-ocr"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    folder = parser.parse_args().folder
    with gzip.open(folder / "texts.jsonl.gz", "rt", encoding="utf-8") as lines:
        memes = list(map(json.loads, lines))
    ocr, started = Ocr(threads=1), time.perf_counter()
    read = [Counter(terms(ocr.read(load_image((folder / m["image"]).read_bytes(), MAX_SIDE_PX)))) for m in memes]
    seconds = time.perf_counter() - started
    written = [Counter(terms(meme["text"])) for meme in memes]
    right = sum((found & gold).total() for found, gold in zip(read, written, strict=True))
    recall, precision = (round(right / sum(each.total() for each in words), 3) for words in (written, read))
    per_image = round(seconds / len(memes), 2)
    print(json.dumps({"recall": recall, "precision": precision, "images": len(memes), "seconds_each": per_image}))


if __name__ == "__main__":
    main()
