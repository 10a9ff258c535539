"""Whether the word before a full stop is whole, and whether the word after it begins a sentence."""

from enum import IntEnum
from functools import cached_property

import regex

from xpose_ray.text.boundaries import vocabulary

LONG_WORD_LETTERS = 6
_CONTEXT_CHARS = 120

_VOWEL = "[aeiouyàáâãäåæèéêëìíîïòóôõöøùúûüýāăąēėęěīįıōőœūůűųơưạ-ỹаеёиоуыэюяіїєαεηιουωάέήίόύώ]"
_HAS_VOWEL = regex.compile(rf"{_VOWEL}|[^\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}]")
# An abbreviation is a word without its ending, so a word that has a common ending is whole.
_ENDINGS = (
    # A contraction such as "Pdte." keeps its last vowel, but after letters that no word has together.
    rf"...(?:{_VOWEL}|[ςьй])(?<![bcdfgjkpqvxz][dmt][aeo])",
    r"...(?:[aeioué]s|[eéóı]n|[aeiéı]r|et|ed|ng|ez|[ay]ch|ux|ów|ım|ük|ık)",
    r"....(?:[^aeiou]s|[fglnrszh]t|ern|dad|kan|[aeo]k|[aeu]m|eit|ion|[ое]в|[аяыи]х|[аяоеыи]м|[еиюя]т|ил|.ν)",
)
# German drops "isch" from an adjective, and what is left can look like an ending.
_ENDING = regex.compile(rf"(?:{'|'.join(_ENDINGS)})(?<!ist|ikan|jet|ien)\Z")
# A title is often contracted or compounded, so fewer endings vouch for a word with a capital.
_NAME_ENDING = regex.compile(rf"(?:{_VOWEL}|[ςьй]|[iu]ng|ion|eit|[^e]s|[^g]en|[st]on|ez|[ое]в)\Z")
_RANK_PREFIX = regex.compile(r"\A(?:vice|vize|sub|pod|nad|ex|зам)")
_SINCE_LAST_STOP = regex.compile(r"(?r)(?:[^.?!。\n]|\.(?! \p{Lu}))*+\Z")
# Few English words end in these letters, or in a pair of consonants other than the usual ones.
_UNLIKE_AN_ENGLISH_ENDING = regex.compile(
    r"(?:[^i]c|[jqv]|[b-df-hj-np-tv-xz][^aeiouyhs]"
    r"(?<!ck|n[dgkt]|s[kmt]|[cfhpx]t|l[dfklmpt]|ff|r[bdfgklmnpt]|m[bnp]|w.|gn))\Z"
)
_VIETNAMESE = regex.compile(r"[ạ-ỹơưđ]")
_ROMAN_NUMERAL = regex.compile(r"[IVXLC]+")
_YEAR = regex.compile(r"(?:.*\D)?(?:1[6-9]|20)(?!00)\d\d")
_CASED = regex.compile(r"[[\p{Lu}\p{Ll}]--\p{Georgian}]", regex.V1)
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_ABJAD = regex.compile(r"[\p{Arabic}\p{Hebrew}]")
# These scripts use the full stop only for abbreviations.
_THAI_OR_LAO = regex.compile(r"[\p{Thai}\p{Lao}]")
_INDIC = regex.compile(r"[\u0900-\u0dff]")
_LETTER = regex.compile(r"\p{L}")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
# "Insp Rao" does not show that "Insp" is a whole word.
_UNSTOPPED = regex.compile(r"\b(?:\p{Ll}[\p{L}\p{M}]*+(?=[\s,])|\p{Lu}[\p{L}\p{M}]*+(?=[,'’]|\s\p{Ll}))")
_STOPPED_MID_SENTENCE = regex.compile(r"\b([\p{L}\p{M}]++)\.(?:,| \p{Ll}++\b)")
_CAPITAL_MID_SENTENCE = regex.compile(r"(?<=[\p{L},] )\p{Lu}[\p{L}\p{M}]*")
_START = regex.compile(
    r"(?:[\s\p{So}•*#]|(?P<inverted>[¿¡])|(?P<dash>\p{Pd})){0,40}+(?P<quote>[\p{Pi}\p{Pf}\p{Ps}\"'][\s¿¡]?){0,3}+"
    r"(?P<word>[\p{L}\p{M}]{1,40}|\p{Sc}?\d)(?:(?P<glued>[.-])|[,:'’]?\s?(?P<second>[\p{L}\p{M}]{1,40})?)"
)


class Doubt(IntEnum):
    """How likely it is that a sentence goes on after a word and its stop."""

    NONE = 0
    SLIGHT = 1
    """The word could be a lower-case abbreviation, or a number in a name."""
    SOME = 2
    """The word could be a title, which a name would follow."""
    STRONG = 3
    """The word is an abbreviation or an ordinal, but of a kind that can also end a sentence."""
    DECISIVE = 4


class Start(IntEnum):
    """How much some text looks like the start of a sentence. A cut needs this to reach the `Doubt` before it."""

    LOWER_CASE = -2
    NUMBER = -1
    POSSIBLE = 0
    """A capital that could be a name's, or a script that has no capitals."""
    PLAUSIBLE = 1
    """A capital on a word that the page otherwise writes in lower case."""
    LIKELY = 2
    """A capital on a word such as "the", which could still begin a title."""
    CLEAR = 3


class PageWords:
    """Judges a word by the lists, by its shape and by how the rest of its page writes it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.has_capitals, self._uses_danda = not text.islower(), "।" in text

    def doubt(self, word: str, position: int) -> Doubt:
        """For `word`, whose full stop is at `position`."""
        if word[-1].isdigit():
            return self._doubt_of_number(word, position)
        if not _CASED.search(word[-3:]):
            return self._doubt_without_case(word)
        lower = word.lower()
        if len(word) == 1 or lower in vocabulary.TITLES or _is_compound_title(lower):
            return Doubt.DECISIVE
        if "." in word:
            is_address = len(word.rpartition(".")[2]) > 2 and word.islower() and len(word) > LONG_WORD_LETTERS
            return Doubt.SOME if is_address else Doubt.STRONG
        if not _HAS_VOWEL.search(lower) or _ROMAN_NUMERAL.fullmatch(word) or word in self._stopped_mid_sentence:
            return Doubt.SOME if word.isupper() and self._is_english(position) else Doubt.STRONG
        if word.islower() and self._is_whole_by_language(word, position):
            return Doubt.NONE
        if len(word) == 2 or lower in vocabulary.ABBREVIATIONS:
            return Doubt.STRONG
        if _has_ending(word) or word in self._unstopped:
            return Doubt.NONE
        return Doubt.SLIGHT if word.islower() else Doubt.SOME

    def start(self, position: int) -> Start:
        """For the text from `position` on."""
        found = _START.match(self._text, position)
        if not found:
            return Start.POSSIBLE
        word, second = found["word"], found["second"] or ""
        if word[-1].isdigit() or (found["glued"] == "." and _ROMAN_NUMERAL.fullmatch(word)):
            return Start.NUMBER
        if not _CASED.match(word):
            return Start.POSSIBLE
        if word.islower():
            return Start.LOWER_CASE
        if found["inverted"]:
            return Start.LIKELY
        lower = word.lower()
        if found["glued"] or found["dash"] or word[1:] != lower[1:]:
            return Start.POSSIBLE
        if lower in vocabulary.OPENERS:
            if lower in vocabulary.NAME_PARTICLES and (second.istitle() or second in vocabulary.NAME_PARTICLES):
                return Start.POSSIBLE
            # "The Times" and the "A" of "Fig. A" have their capitals anywhere in a sentence.
            return Start.CLEAR if len(word) > 1 and second.islower() and not found["quote"] else Start.LIKELY
        is_common_word = lower in self._unstopped and word not in self._capitals_mid_sentence
        return Start.PLAUSIBLE if is_common_word and not second.istitle() else Start.POSSIBLE

    def _doubt_of_number(self, number: str, position: int) -> Doubt:
        if _YEAR.fullmatch(number):
            return Doubt.NONE
        # English writes no ordinal with a stop.
        return Doubt.SLIGHT if self._is_english(position) else Doubt.STRONG

    def _doubt_without_case(self, word: str) -> Doubt:
        if _EAST_ASIAN.match(word[-1]):
            return Doubt.NONE
        if "." in word or word in vocabulary.ABBREVIATIONS or _THAI_OR_LAO.match(word[-1]):
            return Doubt.DECISIVE
        if _INDIC.match(word[-1]) and self._uses_danda:
            return Doubt.NONE if word in vocabulary.INDIC_FINAL_VERBS else Doubt.DECISIVE
        shortest_whole = 3 if _ABJAD.match(word) else 4 if _INDIC.match(word) else 5
        is_whole = len(_LETTER.findall(word)) >= shortest_whole or word in vocabulary.INDIC_FINAL_VERBS
        return Doubt.NONE if is_whole else Doubt.DECISIVE

    def _is_whole_by_language(self, word: str, position: int) -> bool:
        """Unlike German or Polish, English and Vietnamese seldom put a lower-case abbreviation before a capital."""
        if word in vocabulary.ENGLISH_ABBREVIATIONS or _UNLIKE_AN_ENGLISH_ENDING.search(word):
            return False
        return self._is_english(position) or len(_VIETNAMESE.findall(self._around(position))) > 2

    def _is_english(self, position: int) -> bool:
        """Asked of the nearest words, since a page may mix languages."""
        clause = _SINCE_LAST_STOP.search(self._text, max(position - _CONTEXT_CHARS, 0), position)
        for context in (clause.group() if clause else "", self._around(position)):
            words = _WORD.findall(context.lower())
            english = sum(word in vocabulary.ENGLISH for word in words)
            foreign = sum(word in vocabulary.FOREIGN or not word.isascii() for word in words)
            if english or foreign:
                return english > 2 * foreign
        return False

    def _around(self, position: int) -> str:
        return self._text[max(position - _CONTEXT_CHARS, 0) : position + _CONTEXT_CHARS]

    @cached_property
    def _unstopped(self) -> frozenset[str]:
        return frozenset(_UNSTOPPED.findall(self._text))

    @cached_property
    def _stopped_mid_sentence(self) -> frozenset[str]:
        if not self.has_capitals:
            return frozenset()
        return frozenset(_STOPPED_MID_SENTENCE.findall(self._text)) - self._unstopped

    @cached_property
    def _capitals_mid_sentence(self) -> frozenset[str]:
        return frozenset(_CAPITAL_MID_SENTENCE.findall(self._text))


def _is_compound_title(word: str) -> bool:
    rest = _RANK_PREFIX.sub("", word)
    return len(rest) > 2 and rest != word and (rest in vocabulary.TITLES or rest in vocabulary.ABBREVIATIONS)


def _has_ending(word: str) -> bool:
    if word.islower():
        return bool(_ENDING.search(word))
    return len(word) >= LONG_WORD_LETTERS and all(ending.search(word.lower()) for ending in (_ENDING, _NAME_ENDING))
