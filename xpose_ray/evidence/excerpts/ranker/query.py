"""Reads a post as a query: what is left of it once the markup of social media is gone."""

from collections.abc import Iterator

import regex

from xpose_ray.text.sentences import Span, sentence_spans
from xpose_ray.text.terms import terms

# About what a sentence encoder reads at once, in English and in Chinese.
PASSAGE_TERMS = 60
MAX_PASSAGES = 16
_MAX_PIECE_CHARS = 600

# ASCII only, because Chinese goes on after a link without a space.
_LINK = regex.compile(r"(?:https?://|(?<![a-z])www\.|pic\.twitter\.com/)[!-~]+", regex.IGNORECASE)
_TAG = regex.compile(r"[#@]\w+")
_WORD_JOINT = regex.compile(r"_|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
_DECORATION = regex.compile(r"[#@\p{Extended_Pictographic}\p{Emoji_Modifier}\p{RI}\p{Cs}\u200b\ufe0f]")
# The rest of a sentence if it is short, or else as much as fits up to a mark, up to a space, or at all.
_PIECE = regex.compile(
    "|".join(rf".{{1,{_MAX_PIECE_CHARS}}}{end}" for end in (r"\Z", r"(?<=[.!?;,:]\s|[。；，])", r"(?<=\s)", "")),
    regex.DOTALL,
)


def plain_query(post: str) -> str:
    """Drops links and emoji, and spells "#HarbourFire" as two words."""
    text = _TAG.sub(lambda tag: _WORD_JOINT.sub(" ", tag.group()), _LINK.sub(" ", post))
    return " ".join(_DECORATION.sub(" ", text).split())


def passages(query: str) -> list[str]:
    """Cuts a long query between sentences, since a page may be about only one part of it."""
    starts = [0]
    size = 0
    for start, end in _pieces(query):
        count = len(terms(query[start:end]))
        if size >= PASSAGE_TERMS / 4 and size + count > PASSAGE_TERMS:
            starts.append(start)
            size = 0
        size += count
    # A few words alone, such as "Please share", would resemble too many pages.
    if len(starts) > 1 and size < PASSAGE_TERMS / 4:
        starts.pop()
    return [query[start:end] for start, end in zip(starts, [*starts[1:], len(query)], strict=True)][:MAX_PASSAGES]


def _pieces(query: str) -> Iterator[Span]:
    """A query is never quoted, so a sentence that is too long for the encoder can be cut."""
    for start, end in sentence_spans(query):
        yield from (piece.span() for piece in _PIECE.finditer(query, start, end))
