"""Scores the OCR by its words, ignoring case and order: python -m benchmarks.image_text [../shared/data/meme-ocr]

It reads the memes, cards in each of Tesseract's scripts, imitations of screenshots, and news photographs.
"""

import argparse
import gzip
import io
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from benchmarks.cards import cards
from benchmarks.screenshots import APPS, LABELS, THEMES, screenshot
from xpose_ray.evidence.image_text.ocr import Ocr, Reading
from xpose_ray.evidence.image_text.stage import MIN_STATEMENT_TERMS
from xpose_ray.evidence.image_text.tesseract import SCRIPTS, installed_packs
from xpose_ray.text.terms import terms

DATA = Path(__file__).parents[2] / "shared" / "data"
PARTS = ("memes", "cards", "screenshots", "photos")
POSTS = (
    "The hospital in Tarn has hired forty new nurses since the winter, the regional council said on Monday.",
    "Schools shut tomorrow",
    "Petrol 2.19, diesel 2.35, up 40% in 3 weeks",
)


def read_all(ocr: Ocr, images: Sequence[bytes]) -> tuple[list[Reading], dict[str, float]]:
    """The time is the processor's, and includes Tesseract's."""
    packs, started = installed_packs(), sum(os.times()[:4])
    readings = [ocr.read(image, packs) for image in images]
    seconds = sum(os.times()[:4]) - started
    problems = sum(reading.has_unread_text for reading in readings)
    return readings, {"images": len(images), "problems": problems, "seconds_each": round(seconds / len(images), 2)}


def scores(readings: Sequence[Reading], texts: Sequence[str]) -> dict[str, float]:
    """Of the statements, so a word that was read and taken for a button is a miss."""
    read, written = ([Counter(terms(text)) for text in own] for own in ([each.statement for each in readings], texts))
    right = sum((found & gold).total() for found, gold in zip(read, written, strict=True))
    recall, precision = (round(right / max(sum(each.total() for each in words), 1), 3) for words in (written, read))
    return {"recall": recall, "precision": precision, "exact": sum(map(Counter.__eq__, read, written))}


def screenshots() -> Iterator[tuple[str, bytes]]:
    for number, (app, theme, text) in enumerate(product(APPS, THEMES, POSTS)):
        language = list(LABELS)[(number + number // len(POSTS)) % len(LABELS)]
        screenshot(text, app, theme, language, "Noto Sans").save(data := io.BytesIO(), "JPEG", quality=80)
        yield text, data.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DATA / "meme-ocr")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    ocr, result = Ocr(threads=1), dict[str, object]()
    if "memes" in arguments.parts:
        with gzip.open(arguments.folder / "texts.jsonl.gz", "rt", encoding="utf-8") as lines:
            memes = list(map(json.loads, lines))
        readings, costs = read_all(ocr, [(arguments.folder / meme["image"]).read_bytes() for meme in memes])
        texts = [meme["text"] for meme in memes]
        # The reader's thresholds were chosen on the first meme of each two.
        result |= scores(readings, texts) | costs | {"every_second_meme": scores(readings[1::2], texts[1::2])}
    if "cards" in arguments.parts:
        drawn = list(cards("test", copies=2))
        for script in map(str.lower, SCRIPTS):
            readings, costs = read_all(ocr, [image for own, _, image in drawn if own == script])
            result[script] = scores(readings, [text for own, text, _ in drawn if own == script]) | costs
    if "screenshots" in arguments.parts:
        posts, images = zip(*screenshots(), strict=True)
        readings, costs = read_all(ocr, images)
        result["screenshots"] = scores(readings, posts) | costs
    if "photos" in arguments.parts:
        files = [file for name in ("verite", "mediaeval") for file in sorted((DATA / name / "images").iterdir())[5::12]]
        readings, costs = read_all(ocr, [file.read_bytes() for file in files])
        words = [len(terms(reading.statement)) for reading in readings]
        stating = sum(count >= MIN_STATEMENT_TERMS for count in words)
        result["photos"] = {"with_words": sum(map(bool, words)), "with_statement": stating} | costs
    print(json.dumps(result))


if __name__ == "__main__":
    main()
