"""Finds quotations, brackets and introduced lists. What they hold is never quoted without its frame."""

from collections.abc import Iterator

import regex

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
_INTRODUCED_LIST = regex.compile(r"[:：](?:\r?\n *+(?:[-*•]|\d{1,2}[.)]) [^\r\n]++)++")


def enclosures(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The outermost quotations and brackets that open and close within the span, with their marks."""
    return (found.span() for found in _ENCLOSURE.finditer(text, start, end))


def introduced_lists(text: str) -> Iterator[tuple[int, int]]:
    """The short lists that finish a sentence such as "These claims are false:", each from its colon."""
    return (found.span() for found in _INTRODUCED_LIST.finditer(text) if len(found.group()) <= _MAX_LIST_CHARS)
