"""Lexical terms for BM25 and overlap, in any language and with no dictionary."""

import unicodedata

import regex

# Scripts written without spaces between words, and Korean, whose particles are glued to their nouns.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
_LETTER = rf"[\p{{L}}--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"(?P<unspaced>{_UNSPACED}[{_UNSPACED}\p{{M}}]*)"
    r"|(?P<grouped>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])(?:\.[0-9]+)?)"
    r"|\p{N}+(?:\.\p{N}+)?"
    rf"|{_LETTER}[{_LETTER}\p{{M}}]*",
    regex.V1,
)
# Soft hyphens, joiners and variation selectors sit inside words without changing them.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.V1)


def terms(text: str) -> list[str]:
    """Returns the case-folded words and numbers in order, with repeats; unspaced scripts give character bigrams.

    "1,200" and "1200" are one term. No term is empty or holds whitespace.
    """
    found: list[str] = []
    for match in _TOKEN.finditer(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()):
        token = match.group()
        if match.lastgroup == "unspaced":
            found.extend(token[i : i + 2] for i in range(max(len(token) - 1, 1)))
        else:
            found.append(token.replace(",", ""))
    return found
