"""The terms of a text that say what it is about: those left once the grammar is gone."""

from collections.abc import Set
from functools import lru_cache

import regex

from xpose_ray.text.terms import terms

STEM_CHARS = 5

_FUNCTION_WORDS = {
    "en": """a about above after again against all almost also am an and any are around as at be because been before
        being below between both but by can could d did didn do does doesn doing don down during each either even ever
        every few for from further had has hasn have haven having he her here hers him his how however i if in into is
        isn it its itself just ll m many may me might more most much must my neither never no nor not now of off on once
        only or other our ours out over own per re s said same say says shall she should since so some still such t than
        that the their theirs them then there these they this those through to too under until up upon us ve very via
        was wasn we were what when where whether which while who whom whose why will with within without won would yet
        you your yours""",
    "es": """a al ante como con cuando de del desde después donde e el ella ellos en entre era es esa ese eso esta está
        están este esto fue ha han hasta hay la las le lo los más me mi muy ni no o para pero por que qué se ser si sin
        sobre su sus tras un una y ya""",
    "pt": "ao aos as com da das do dos em foi isso mais na não nas no nos os ou pela pelo são seu sua um uma é",
    "fr": "à au aux avec ce ces dans des du elle est et été il ils l le les ne ont par pas pour qu qui sont sur une",
    "de": "auf aus bei das dass dem den der des ein eine einen einer für im ist mit nach nicht sich sind und von zu",
    "it": "alla che dei della di gli il nel non per sono",
    "ar": "إلى الى أن ان إن أو التي الذي بعد بين على عن في قبل قد كان لا لم ما مع من هذا هذه هو هي و",
}
FUNCTION_WORDS = frozenset(word for words in _FUNCTION_WORDS.values() for word in words.split())
# Arabic writes "the", and "and" or "with" before it, as part of the word.
_ARABIC_ARTICLE = regex.compile(r"^(?:[وبفك]?ال|لل)(?=...)")
_CAPITALISED = regex.compile(r"(?<=[\p{L}\p{N},;]\s+)\p{Lu}[\p{L}\p{M}]+")
# These are capitalised as part of many names, and so tell none from another.
_KINDS_OF_THING = """airport avenue bay beach bridge cape city college council county court dam dr governor hospital
    island king lake mayor minister ministry mount mr mrs ms museum national new north south east west park party port
    president prime prince professor queen river road saint school senator square st stadium station street tower
    university"""
_CALENDAR = """january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday"""
_NO_NAMES = FUNCTION_WORDS | frozenset(f"{_CALENDAR} {_KINDS_OF_THING}".split())
# A page's sentences are read again for each post that finds the page.
_cached_terms = lru_cache(maxsize=4096)(terms)


def stems(text: str) -> list[str]:
    """Terms with long words cut short, which joins most inflections without knowing the language."""
    return [_stem(term) for term in _cached_terms(text)]


def word_stems(text: str) -> list[str]:
    """The stems of all but the function words, in order and with repeats."""
    return [_key_stem(term) for term in terms(text) if term not in FUNCTION_WORDS]


@lru_cache(maxsize=4096)
def key_terms(text: str) -> frozenset[str]:
    """The stems of all but the function words."""
    return frozenset(_key_stem(term) for term in _cached_terms(text) if term not in FUNCTION_WORDS)


def names(text: str) -> list[str]:
    """The words that are capitalised inside a sentence."""
    return [] if is_headline(text) else list(filter(may_be_name, _CAPITALISED.findall(text)))


def is_headline(text: str) -> bool:
    """A headline or a shout capitalises all, and so marks no name."""
    return len(key_terms(" ".join(_CAPITALISED.findall(text)))) >= len(key_terms(text)) - 1 > 3


def may_be_name(word: str) -> bool:
    return word[:1].isupper() and word.casefold() not in _NO_NAMES


def share(wanted: Set[str], held: Set[str]) -> float:
    return len(wanted & held) / len(wanted) if wanted else 0


def _stem(term: str) -> str:
    return term if term[0].isdigit() else term[:STEM_CHARS]


@lru_cache(maxsize=2**16)
def _key_stem(term: str) -> str:
    is_plural = len(term) > 3 and term.endswith("s")
    return _stem(term[:-1] if is_plural else _ARABIC_ARTICLE.sub("", term))
