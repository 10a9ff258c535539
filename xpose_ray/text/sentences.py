"""Cuts a page into whole sentences, as spans, so that a quote is always the page's own text.

A cut in the wrong place can part a rumour from the "It is false that" before it, while a missed cut only makes a quote
longer. So where a cut is in doubt, there is none.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from xpose_ray.text.boundaries.lines import closing_line_ends
from xpose_ray.text.boundaries.stops import find_stops
from xpose_ray.text.boundaries.words import PageWords

_LETTER = regex.compile(r"\p{L}")

# A longer stretch is more likely to be two marks that do not belong together.
_MAX_ENCLOSED_CHARS = 1500
_MAX_LIST_CHARS = 600

# Each opening mark, with the marks that close it in one language or another.
_PAIRS = {"“": '”"', "„": '“”"', "‚": "‘’", "«": "»", "‹": "›", "(": ")", "[": "]"} | dict(
    zip("（「『《〈【", "）」』》〉】", strict=True)
)
_SPACED_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]"
_UP_TO_LIMIT = f"{{1,{_MAX_ENCLOSED_CHARS}}}"
_ENCLOSURE = regex.compile(
    "|".join(
        [
            *(
                rf"{regex.escape(opener)}[^{regex.escape(opener + closers)}]{_UP_TO_LIMIT}+[{regex.escape(closers)}]"
                for opener, closers in _PAIRS.items()
            ),
            # These marks also close a quotation, or stand for inches or an apostrophe, so their neighbours decide.
            rf'(?<!{_SPACED_LETTER})"(?![\s,])[^"]{_UP_TO_LIMIT}+"',
            rf"(?<!\S)[”»](?=\w)[^”»«]{_UP_TO_LIMIT}+[”»«]",
            rf"(?<!{_SPACED_LETTER})['‘](?=\w)(?:[^'‘’]|(?<={_SPACED_LETTER})['’](?={_SPACED_LETTER})){_UP_TO_LIMIT}+['’]",
        ]
    ),
    regex.V1,
)
# It finishes a sentence such as "These claims are false:".
_INTRODUCED_LIST = regex.compile(r"[:：](?:\r?\n *+(?:[-*•]|\d{1,2}[.)]) [^\r\n]++)++")

Span = tuple[int, int]


def sentence_spans(text: str) -> list[Span]:
    """Returns half-open code-point spans, in order, that hold all of the text but the whitespace between them.

    A span is never empty. It may be of any length, and holds the line breaks of a wrapped sentence.
    """
    words = PageWords(text)
    stops = {stop.end: stop for stop in find_stops(text, words)}
    line_ends = closing_line_ends(text, words, stops)
    # What a quotation, a bracket or an introduced list holds is never quoted without its frame.
    enclosed = [found.span() for span in pairwise([0, *line_ends]) for found in _ENCLOSURE.finditer(text, *span)]
    lists = (found.span() for found in _INTRODUCED_LIST.finditer(text) if len(found.group()) <= _MAX_LIST_CHARS)
    sentence_ends = _outside((end for end, stop in stops.items() if stop.ends_sentence), enclosed)
    paragraph_ends = set(line_ends)
    spans = []
    start = previous = 0
    for end in _outside(sorted(paragraph_ends.union(sentence_ends)), lists):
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
