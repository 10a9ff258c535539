"""Reads a post as a query: what is left of it once the markup of social media is gone."""

import regex

from xpose_ray.evidence.sentences import sentence_spans
from xpose_ray.evidence.terms import terms

# About what a sentence encoder reads at once, in English and in Chinese.
PASSAGE_TERMS = 60
MAX_PASSAGES = 16

# ASCII only, because Chinese goes on after a link without a space.
_LINK = regex.compile(r"(?:https?://|(?<![a-z])www\.|pic\.twitter\.com/)[!-~]+", regex.IGNORECASE)
_TAG = regex.compile(r"[#@]\w+")
_WORD_JOINT = regex.compile(r"_|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
_DECORATION = regex.compile(r"[#@\p{Extended_Pictographic}\p{Emoji_Modifier}\p{RI}\p{Cs}\u200b\ufe0f]")


def plain_query(post: str) -> str:
    """Drops links and emoji, and spells "#HarbourFire" as two words."""
    text = _TAG.sub(lambda tag: _WORD_JOINT.sub(" ", tag.group()), _LINK.sub(" ", post))
    return " ".join(_DECORATION.sub(" ", text).split())


def passages(query: str) -> list[str]:
    """Cuts a long query between sentences, since a page may be about only one part of it."""
    starts = [0]
    size = 0
    for start, end in sentence_spans(query):
        count = len(terms(query[start:end]))
        if size >= PASSAGE_TERMS / 4 and size + count > PASSAGE_TERMS:
            starts.append(start)
            size = 0
        size += count
    # A few words alone, such as "Please share", would resemble too many pages.
    if len(starts) > 1 and size < PASSAGE_TERMS / 4:
        starts.pop()
    return [query[start:end] for start, end in zip(starts, [*starts[1:], len(query)], strict=True)][:MAX_PASSAGES]
