"""A quote within the text around it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from xpose_ray.workspace.units import Row

CONTEXT_CHARS = 180
# Scripts without spaces are cut wherever the limit falls.
LONGEST_WORD = 25


class Piece(NamedTuple):
    text: str
    quoted: bool


def in_context(quote: str, spans: Sequence[Row], page: str) -> list[Piece]:
    """The quote alone, if the spans do not give it: what is marked must be what was judged."""
    if quote != " ".join(page[span["start"] : span["end"]] for span in spans):
        return [Piece(quote, True)]
    pieces: list[Piece] = []
    done = 0
    for start, end in sorted((span["start"], span["end"]) for span in spans):
        gap = page[done:start]
        if not pieces:
            gap = _ending(gap).lstrip()
        elif len(gap) > 2 * CONTEXT_CHARS:
            gap = _beginning(gap) + _ending(gap).removeprefix("…")
        pieces += [Piece(gap, False), Piece(page[max(start, done) : end], True)]
        done = max(end, done)
    pieces.append(Piece(_beginning(page[done:]).rstrip(), False))
    return [piece for piece in pieces if piece.text]


def _beginning(text: str) -> str:
    if len(text) <= CONTEXT_CHARS:
        return text
    return re.sub(rf"\s+\S{{0,{LONGEST_WORD}}}\Z", "", text[:CONTEXT_CHARS]) + " …"


def _ending(text: str) -> str:
    if len(text) <= CONTEXT_CHARS:
        return text
    return "… " + re.sub(rf"\A\S{{0,{LONGEST_WORD}}}\s+", "", text[-CONTEXT_CHARS:])
