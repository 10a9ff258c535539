"""What a fact-checker's rating words come to. Their numbers are not used, since publishers disagree on the scale."""

import csv
import re
import unicodedata
from functools import cache
from pathlib import Path

RATINGS_FILE = Path(__file__).with_name("ratings.csv")


def plain_rating(text: str) -> str:
    """Without case, hyphens, quotes or a closing mark. A question mark stays: "True?" is not "True"."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub(r"""-(?!\d)|[‐–—_.,!:;。"'“”‘’]""", " ", folded).split()) or folded


def is_rated_true(rating: str | None) -> bool | None:
    """None unless the rating is clear. "Misleading", "half true" and words that are not known are not."""
    whole = re.sub(r"\A\d+ \[(.*)\]\Z", r"\1", rating or "")
    if (known := _clear_ratings().get(plain_rating(whole))) is not None:
        return known
    # "False. The photo is from 2019" is clear, but what follows a "True." may take it back.
    opening = re.split(r"[.:!] | [-–—] ", whole)[0]
    return False if _clear_ratings().get(plain_rating(opening)) is False else None


@cache
def _clear_ratings() -> dict[str, bool]:
    with RATINGS_FILE.open(encoding="utf-8") as lines:
        return {plain_rating(r["rating"]): r["label"] == "non-rumour" for r in csv.DictReader(lines) if r["clear"]}
