"""Cuts a long post into passages that a sentence encoder can read whole."""

from collections.abc import Iterator

import regex

from xpose_ray.text.sentences import Span, sentence_spans
from xpose_ray.text.terms import terms

# About what a sentence encoder reads at once, in English and in Chinese.
PASSAGE_TERMS = 60
MAX_PASSAGES = 16
_MAX_PIECE_CHARS = 600

# The rest of a sentence if it is short, or else as much as fits up to a mark, up to a space, or at all.
_PIECE = regex.compile(
    "|".join(rf".{{1,{_MAX_PIECE_CHARS}}}{end}" for end in (r"\Z", r"(?<=[.!?;,:]\s|[。；，])", r"(?<=\s)", "")),
    regex.DOTALL,
)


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
