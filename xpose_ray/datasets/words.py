"""Words and users as hashes, so that a model needs no vocabulary. Saved models depend on every value given here."""

import unicodedata
import zlib
from functools import lru_cache

import regex

from xpose_ray.detectors.inputs import NOTHING

MAX_WORDS = 200

_UNSPACED = r"\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LINK = regex.compile(r"https?://[!-~]+")
_MENTION = regex.compile(r"(?<![a-z0-9])@[\w-]+")
_HASHTAG = regex.compile(r"#[^#\s]+#?")
# Unlike a search, a detector needs the question marks and emoji: they are how replies show doubt.
_WORD = regex.compile(rf"[\w--[{_UNSPACED}]]+|\S", regex.V1)
# No text has these after folding, so they cannot be mistaken for its words.
_A_LINK, _A_MENTION = " LINK ", " MENTION "


@lru_cache(maxsize=1 << 17)
def hashed(name: str | None) -> int:
    return zlib.crc32(name.encode()) % (2**31 - 1) + 1 if name else NOTHING


def words(text: str) -> list[str]:
    """In lower case. Each sign, and each character of a script without spaces, is a word; all links are one word."""
    return _WORD.findall(_MENTION.sub(_A_MENTION, _LINK.sub(_A_LINK, _folded(text))))[:MAX_WORDS]


def hashed_words(text: str | None) -> list[int]:
    return list(map(hashed, words(text))) or [NOTHING] if text else [NOTHING]


def marks(text: str) -> list[int]:
    """How many hashtags, mentions and links it has."""
    rest, links = _LINK.subn(" ", _folded(text))
    return [len(_HASHTAG.findall(rest)), len(_MENTION.findall(rest)), links]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
