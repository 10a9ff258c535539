"""Invented sentences, and files of posts, pages and fact-checks for the importers."""

import json
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.stand_ins import WORDS

IMAGE_SIDE_PX = 64


def sentences(chance: random.Random, count: int = 1) -> str:
    """English around invented names, so that the stages which look at a text's language treat it as English."""
    return " ".join(
        "The {} {} was seen at the {} {} with a {} {}.".format(*chance.choices(WORDS, k=6)) for _ in range(count)
    )


def write_lines(file: Path, rows: Iterable[dict[str, Any]]) -> Path:
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return file


def write_posts(folder: Path, count: int) -> Path:
    """Each has a text and an image of its own."""
    chance = random.Random("posts")

    def post(number: int) -> dict[str, Any]:
        blocks = Image.frombytes("RGB", (8, 8), chance.randbytes(8 * 8 * 3))
        blocks.resize((IMAGE_SIDE_PX,) * 2).save(folder / f"{number}.jpg")
        return {"id": f"p{number}", "text": sentences(chance), "image": f"{number}.jpg"}

    return write_lines(folder / "posts.jsonl", map(post, range(count)))


def write_fact_checks(folder: Path, count: int) -> Path:
    chance, file = random.Random("fact-checks"), folder / "fact-checks.json"
    reviews = [
        {
            "@type": "ClaimReview",
            "url": f"https://checks.example/{number}",
            "claimReviewed": sentences(chance),
            "reviewRating": {"alternateName": "False"},
        }
        for number in range(count)
    ]
    file.write_text(json.dumps(reviews), encoding="utf-8")
    return file
