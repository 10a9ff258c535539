"""Finds the punctuation marks that end a sentence."""

from collections.abc import Iterator
from dataclasses import dataclass

import regex

from xpose_ray.text.boundaries.words import LONG_WORD_LETTERS, Doubt, PageWords, Start

_LOOK_BACK_CHARS = 200

_CLOSER = r"[\p{Pe}\p{Pf}\p{Pi}\"']"
_STOP = regex.compile(
    # French puts a space before its closing quotation mark, and a footnote's number follows the stop.
    r"(?P<marks>[.?!…؟‼⁇-⁉]++|(?<=\p{Greek})[;\u037e])"
    rf"(?P<closers>(?:{_CLOSER}|[ \xa0\u202f]»(?=\s|\Z)){{0,4}})(?:\[\d{{1,3}}\]){{0,8}}(?=\s|\Z)"
    r"|(?P<own_marks>(?:[。！？｡।॥۔։።፧။។]|(?<=\p{Armenian}):|(?<=[\p{Han}\p{Hiragana}\p{Katakana}])[?!](?=\p{Han}))++)"
    r"(?P<closers>[\p{Pe}\p{Pf}\"']{0,4})"
    # A run of marks that ends nothing is passed over at once, not tried again from each mark.
    r"|[.?!…؟‼⁇-⁉]++(*SKIP)(*FAIL)"
)
_LAST_WORD = regex.compile(r"(?r)\w(?:[\w.]|(?<=\w)['’](?=\w)){0,40}(?<=\w)(?= ?\Z)")
_GOES_ON = regex.compile(r"\s{0,8}[,;:，、；：]|\s{1,8}\.|と|って|的|等")
_QUOTED_AFTER_COLON = regex.compile(r"(?r)[：:]\s?[“「\"][^“”「」\"]*+\Z")
_CAPITAL = regex.compile(r"\p{Lu}")
_FIRST_IN_SENTENCE = regex.compile(r"(?r)(?:\A|[\n.?!])\W{0,4}\Z")


@dataclass(frozen=True)
class Stop:
    end: int
    """The offset after the mark, and after any quotation marks and brackets that it closes."""
    doubt: Doubt
    following: Start

    @property
    def ends_sentence(self) -> bool:
        return self.following >= self.doubt


def find_stops(text: str, words: PageWords) -> Iterator[Stop]:
    """Every mark that could end a sentence, in order."""
    for mark in _STOP.finditer(text):
        following = words.start(mark.end())
        if _GOES_ON.match(text, mark.end()):
            yield Stop(mark.end(), Doubt.DECISIVE, following)
        elif mark["own_marks"]:
            yield Stop(mark.end(), _doubt_of_own_mark(text, mark), Start.POSSIBLE)
        else:
            yield _stop_at(text, words, mark, following)


def _doubt_of_own_mark(text: str, mark: regex.Match[str]) -> Doubt:
    """For the stops that a script has of its own, such as 。 and ।, which no abbreviation takes."""
    if not mark["closers"]:
        return Doubt.NONE
    # The speaker follows a quotation, unless a colon has introduced it.
    introduced = _QUOTED_AFTER_COLON.search(_before(text, mark.start()))
    return Doubt.NONE if introduced and mark["own_marks"] == "。" else Doubt.SOME


def _stop_at(text: str, words: PageWords, mark: regex.Match[str], following: Start) -> Stop:
    marks, before = mark["marks"], _before(text, mark.start())
    last = _LAST_WORD.search(before)
    word = last.group() if last else ""
    if ".." in marks or "…" in marks or before.endswith(". "):
        doubt = Doubt.DECISIVE
    elif marks != ".":
        doubt = _doubt_of_exclamation(mark, word, before[: last.start()] if last else before)
    elif word:
        doubt = words.doubt(word, mark.start())
    else:
        doubt = Doubt.NONE
    if mark["closers"] and marks == ".":
        # A bracket or a quotation can end in the middle of a sentence.
        doubt = max(doubt, Doubt.SOME)
    # After a long word a sentence may begin with a number, or in lower case on a page that has no capitals.
    may_begin = following is Start.NUMBER or (following is Start.LOWER_CASE and not words.has_capitals)
    if may_begin and word.islower() and len(word) >= LONG_WORD_LETTERS:
        following = Start.POSSIBLE
    return Stop(mark.end(), doubt, following)


def _doubt_of_exclamation(mark: regex.Match[str], word: str, before_word: str) -> Doubt:
    """A question mark or an exclamation mark may belong to a quotation, a title or a name."""
    if mark["closers"]:
        return Doubt.STRONG
    if not _CAPITAL.match(word):
        return Doubt.NONE
    if "!" not in mark["marks"] or _FIRST_IN_SENTENCE.search(before_word):
        return Doubt.SOME
    return Doubt.DECISIVE


def _before(text: str, position: int) -> str:
    return text[max(position - _LOOK_BACK_CHARS, 0) : position]
