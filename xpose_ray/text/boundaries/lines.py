"""Tells the line breaks that end a paragraph or a heading from those that only wrap a sentence."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TypeAlias

import regex

from xpose_ray.text.boundaries import vocabulary
from xpose_ray.text.boundaries.stops import Stop
from xpose_ray.text.boundaries.words import Doubt, PageWords, Start

# Plain text is wrapped at a width between these, and its right edge is ragged.
_MIN_WRAP_COLUMNS = 28
_MAX_WRAP_COLUMNS = 130
_FULL_LINE_SHARE = 0.85

_BREAKS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_LINE = regex.compile(rf"[^\s\x1c-\x1f](?:[^{_BREAKS}]*[^\s\x1c-\x1f])?")
_BREAK = regex.compile(rf"\r\n|[{_BREAKS}]")
_WIDE = regex.compile(r"[\p{East_Asian_Width=W}\p{East_Asian_Width=F}]")
_FIRST_WORD = regex.compile(r"[^\s\p{East_Asian_Width=W}]{0,40}")
_OWN_LINE = regex.compile(r"[-*•#]+ |\||https?://|www\.")
_UNFINISHED = (",", ";", ":", "，", "、", "；", "：", "،")
_HAS_STOP = regex.compile(r"[.?!؟]\W{0,2}(?:\s|\Z)|[。！？।۔։።]")

Line: TypeAlias = regex.Match[str]


def closing_line_ends(text: str, words: PageWords, stops: Mapping[int, Stop]) -> list[int]:
    """The ends of the lines that no sentence runs on from, in order. `stops` is keyed by `Stop.end`."""
    lines = list(_LINE.finditer(text))
    widths = [_columns(line.group()) for line in lines]
    is_wrapped = _is_wrapped_page(lines, widths, words, stops)
    ends = [line.end() for line in lines[-1:]]
    # A list of headlines also has lines of one length, but no stop ever comes. So the lines are read backwards.
    stop_comes = runs_on = False
    for number in reversed(range(len(lines) - 1)):
        line, following = lines[number : number + 2]
        stop_comes = bool(_HAS_STOP.search(following.group())) or (stop_comes and runs_on)
        adjacent = len(_BREAK.findall(text, line.end(), following.start())) == 1
        is_full = adjacent and stop_comes and _is_full(widths, number, following)
        start = words.start(following.start())
        if _OWN_LINE.match(following.group()) or line.group().endswith("|"):
            runs_on = False
        elif stop := stops.get(line.end()):
            runs_on = _runs_on_after_stop(stop, is_full, is_wrapped)
        else:
            is_unfinished = line.group().endswith(_UNFINISHED) or _ends_in_connective(line)
            could_be_name = start < (Start.CLEAR if is_wrapped else Start.LIKELY)
            runs_on = (start is Start.LOWER_CASE and stop_comes) or is_unfinished or (is_full and could_be_name)
        if not runs_on:
            ends.append(line.end())
    return ends[::-1]


def _runs_on_after_stop(stop: Stop, is_full: bool, is_wrapped: bool) -> bool:
    if stop.ends_sentence:
        return False
    if stop.following is Start.LOWER_CASE:
        return is_full or stop.doubt > Doubt.NONE
    return is_full and (is_wrapped or stop.doubt >= Doubt.STRONG)


def _is_wrapped_page(lines: list[Line], widths: list[int], words: PageWords, stops: Mapping[int, Stop]) -> bool:
    """Whether some full line plainly breaks off in the middle of a sentence."""
    return any(
        line.end() not in stops
        and _is_full(widths, number, following)
        and (_ends_in_connective(line) or words.start(following.start()) is Start.LOWER_CASE)
        for number, (line, following) in enumerate(pairwise(lines))
    )


def _is_full(widths: list[int], number: int, following: Line) -> bool:
    """Whether the next word would have made this line about as long as the lines beside it."""
    first_word = _FIRST_WORD.match(following.group())
    needed = widths[number] + 1 + (first_word.end() if first_word else 0)
    above = widths[number - 1] if number and widths[number - 1] <= _MAX_WRAP_COLUMNS else 0
    longest = max(above, widths[number + 1])
    return widths[number] <= _MAX_WRAP_COLUMNS and needed >= max(_MIN_WRAP_COLUMNS, _FULL_LINE_SHARE * longest)


def _ends_in_connective(line: Line) -> bool:
    return line.group().rsplit(maxsplit=1)[-1] in vocabulary.CONNECTIVES


def _columns(line: str) -> int:
    return len(line) + len(_WIDE.findall(line, 0, _MAX_WRAP_COLUMNS))
