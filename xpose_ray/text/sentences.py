"""Cuts a page into whole sentences, as spans, so that a quote is always the page's own text.

A cut in the wrong place can part a rumour from the "It is false that" before it, while a missed cut only makes a quote
longer. So where a cut is in doubt, there is none.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from xpose_ray.text.boundaries.enclosures import enclosures, introduced_lists
from xpose_ray.text.boundaries.lines import closing_line_ends
from xpose_ray.text.boundaries.stops import find_stops
from xpose_ray.text.boundaries.words import PageWords

_LETTER = regex.compile(r"\p{L}")

Span = tuple[int, int]


def sentence_spans(text: str) -> list[Span]:
    """Returns half-open code-point spans, in order, that hold all of the text but the whitespace between them.

    A span is never empty. It may be of any length, and holds the line breaks of a wrapped sentence.
    """
    words = PageWords(text)
    stops = {stop.end: stop for stop in find_stops(text, words)}
    line_ends = closing_line_ends(text, words, stops)
    enclosed = [span for start, end in pairwise([0, *line_ends]) for span in enclosures(text, start, end)]
    sentence_ends = _outside((end for end, stop in stops.items() if stop.ends_sentence), enclosed)
    paragraph_ends = set(line_ends)
    spans = []
    start = previous = 0
    for end in _outside(sorted(paragraph_ends.union(sentence_ends)), introduced_lists(text)):
        # The number of a list's item is no sentence.
        if end in paragraph_ends or _LETTER.search(text, previous, end):
            spans.append((end - len(text[start:end].lstrip()), end))
            start = end
        previous = end
    return spans


def _outside(offsets: Iterable[int], spans: Iterable[Span]) -> Iterator[int]:
    """The offsets that are not strictly inside a span. Both are in order."""
    remaining = iter(spans)
    span = next(remaining, None)
    for offset in offsets:
        while span and span[1] <= offset:
            span = next(remaining, None)
        if not span or offset <= span[0]:
            yield offset
