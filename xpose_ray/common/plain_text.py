"""Counts, tables and strangers' text, fit for a terminal or a log."""

import re
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """A stranger's text on one line, unable to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\s]+", " ", text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers to the right, text to the left."""
    rows = list(rows)
    numeric = [bool(rows) and isinstance(rows[0][n], int | float) for n in range(len(header))]
    cells = [list(header), *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'>' if is_number else '<'}{width}" for is_number, width in zip(numeric, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)


def counted(number: int, one: str, several: str | None = None) -> str:
    """`1 post` or `1,200 posts`. Give `several` where an `s` will not do, as for `post is` and `posts are`."""
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"


def outdated_note(posts: int) -> str:
    return f"Changes to the library have left {counted(posts, 'post')} out of date. The next `xpose check` catches up."
