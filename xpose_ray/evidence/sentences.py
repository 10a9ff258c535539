"""Cuts a page into sentences, as spans, so that a quote is always the page's own text."""

from collections.abc import Iterator

import regex
import sentencex

MAX_SENTENCE_CHARS = 600
# sentencex is slower than linear on a long paragraph, so it is shown this much at a time.
_WINDOW_CHARS = 4000
# A page's language is not known. It would only choose the abbreviations that do not end a sentence.
_ABBREVIATIONS_OF = "en"

_LINE = regex.compile(r"[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_SURROGATE = regex.compile(r"[\ud800-\udfff]")
# sentencex keeps a quotation whole, and in Chinese news one can run for a paragraph.
_FULL_WIDTH_STOP = regex.compile(r"[。！？]+[”’」』）】》]*+(?![，、,])")
# Where to cut a run-on sentence, best first; (?r) finds the last place.
_PAUSES = [regex.compile("(?r)" + pause) for pause in (r"[.!?;]\s|；", r"[,:]\s|[，、：]", r"\s", r"[\s\S](?=\P{M})")]

Span = tuple[int, int]


def sentence_spans(text: str) -> list[Span]:
    """Returns half-open code-point spans, in order, that hold all of the text but the whitespace between them.

    A span is never empty, never crosses a line break and has at most `MAX_SENTENCE_CHARS` characters.
    """
    # Rust refuses lone surrogates. One character for another keeps the offsets.
    text = _SURROGATE.sub("\ufffd", text)
    spans: list[Span] = []
    for line in _LINE.finditer(text):
        start = line.start()
        for end in _sentence_ends(text, start, line.end()):
            spans.extend(_short_pieces(text, start, end))
            start = end
    return spans


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    while start < end:
        window = text[start : min(start + _WINDOW_CHARS, end)]
        cuts = {found["end_index"] for found in sentencex.get_sentence_boundaries(_ABBREVIATIONS_OF, window)}
        cuts.update(stop.end() for stop in _FULL_WIDTH_STOP.finditer(window))
        inner = sorted(start + cut for cut in cuts if 0 < cut < len(window))
        yield from inner
        if start + len(window) == end:
            yield end
            return
        # The window's last sentence may go on, so the next window starts with it.
        if inner:
            start = inner[-1]
        else:
            start = _last_pause(text, start, start + len(window))
            yield start


def _short_pieces(text: str, start: int, end: int) -> Iterator[Span]:
    while True:
        start, end = _stripped(text, start, end)
        if end - start <= MAX_SENTENCE_CHARS:
            break
        cut = _last_pause(text, start, start + MAX_SENTENCE_CHARS)
        yield _stripped(text, start, cut)
        start = cut
    if start < end:
        yield start, end


def _last_pause(text: str, start: int, end: int) -> int:
    """The best place to cut in the second half of the span."""
    for pause in _PAUSES:
        if found := pause.search(text, (start + end) // 2, end):
            return found.end()
    return end


def _stripped(text: str, start: int, end: int) -> Span:
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end
