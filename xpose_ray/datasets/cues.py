"""What a fact-checker would note on reading an excerpt beside its post. Each cue is from 0 to 1.

Saved models rely on what each cue means, so add a new one rather than change one.
"""

import math
from collections.abc import Sequence, Set
from itertools import pairwise

import regex

from xpose_ray.detectors.inputs import CUES, Cue
from xpose_ray.evidence.findings import CONFLICTING, REFUTED, SUPPORTED
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.text.key_terms import stems
from xpose_ray.text.posts import plain_query
from xpose_ray.web.credibility import host_and_path
from xpose_ray.workspace.units import Row

OLDEST_DAYS = 3650

# A capitalised word that does not open a sentence: a name or a place, in scripts that have capitals.
_NAME = regex.compile(r"(?<=[\p{L}\p{N},;] )\p{Lu}[\p{L}\p{M}]+")
_YEAR = regex.compile(r"(?:1[89]|20)[0-9]{2}")
_DOUBT = regex.compile(
    r"\b(?:false|fake|hoax|mislead|miscaption|debunk|doctored|photoshop|fabricat|altered|satir|rumou?r|untrue|viral"
    r"|fact.?check|no evidence|not true|out of context)|谣|假的|不实|虚假|造假",
    regex.IGNORECASE,
)
_INSTITUTION = regex.compile(r"(?:^|\.)(?:gov|edu|mil|int|(?:gov|gouv|gob|go|edu|ac)\.[a-z]{2})$")


class _Reading:
    def __init__(self, text: str) -> None:
        words = stems(text)
        self.words, self.phrases = set(words), set(pairwise(words))
        self.names = set(stems(" ".join(_NAME.findall(text))))
        self.years = set(filter(_YEAR.fullmatch, self.words))
        self.numbers = {word for word in self.words if word[0].isdigit()} - self.years


def cues(post_text: str, items: Sequence[Row], image_text: str = "") -> list[list[float]]:
    """For each item, its values in the order of `CUES`."""
    post, in_image = _Reading(plain_query(post_text)), set(stems(image_text))
    return [[float(noted[name]) for name in CUES] for noted in (_note(post, in_image, item) for item in items)]


def _note(post: _Reading, in_image: Set[str], item: Row) -> dict[Cue, float]:
    quote = _Reading(item["text"])
    days = min(max(item["days_earlier"] or 0, 0), OLDEST_DAYS)
    return {
        "post_covered": _share(post.words, quote.words),
        "item_covered": _share(quote.words, post.words),
        "phrases_shared": _share(post.phrases, quote.phrases),
        "names_found": _share(post.names, quote.words),
        "names_new": _share(quote.names, quote.names - post.words),
        "year_agrees": bool(post.years & quote.years),
        "year_conflicts": _conflict(post.years, quote.years),
        "number_agrees": bool(post.numbers & quote.numbers),
        "number_conflicts": _conflict(post.numbers, quote.numbers),
        "doubt": bool(_DOUBT.search(item["text"])),
        "question": "?" in item["text"] or "\N{FULLWIDTH QUESTION MARK}" in item["text"],
        "institutional": bool(_INSTITUTION.search(host_and_path(item["url"] or "")[0])),
        "age": math.log1p(days) / math.log1p(OLDEST_DAYS),
        "supports": item["stance"] == SUPPORTS,
        "refutes": item["stance"] == REFUTES,
        "image_words_found": _share(in_image, quote.words),
        # Stances that were stored without readings give no finding, and then any one of them decides.
        "decides_supported": item["stance"] == SUPPORTS and item["finding"] in (SUPPORTED, CONFLICTING, None),
        "decides_refuted": item["stance"] == REFUTES and item["finding"] in (REFUTED, CONFLICTING, None),
    }


def _share(own: Set[object], other: Set[object]) -> float:
    return len(own & other) / max(len(own), 1)


def _conflict(ours: Set[str], theirs: Set[str]) -> bool:
    return bool(ours and theirs and not ours & theirs)
