"""Finds a table's header among its first rows, and the wanted columns in it by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from xpose_ray.errors import InputError

MAX_TITLE_ROWS = 20


class Line(NamedTuple):
    """A row of a sheet or of delimited text, before its cells have names."""

    number: int
    cells: list[Any]
    fault: InputError | None = None
    merged: Collection[int] = ()
    """The columns, from 1, whose cell is merged with the one above."""

    @property
    def filled(self) -> int:
        return sum(not is_blank(cell) for cell in self.cells)


NO_HEADER = Line(0, [])


class LeftOut(NamedTuple):
    """Stands among an export's rows for something that is not read, so that the report can count it."""

    what: str
    """In the plural."""


REMOTE_VIDEO = LeftOut("videos that the export only links to")
Unpack = Callable[[Any, Any], Iterable[dict[str, Any] | LeftOut] | None]


def counting(rows: Iterable[Any], left_out: Counter[str]) -> Iterator[Any]:
    """Counts what is left out, and gives the rest."""
    for row in rows:
        if isinstance(row, LeftOut):
            left_out[row.what] += 1
        else:
            yield row


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def plain_name(name: Any) -> str:
    """The same for `tweet_text`, `tweetText` and `Tweet Text`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold()) or str(name)


def first_lines(lines: Iterable[Line]) -> list[Line]:
    """Those among which the header is looked for."""
    return list(islice((line for line in lines if line.filled), MAX_TITLE_ROWS + 1))


def _no_rows(value: Any, file: Any) -> None:
    return None


@dataclass(frozen=True)
class Columns:
    """The columns that a reader wants: each with the names that files give it, best first."""

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    quoted: bool = True
    """False for a format in which a quotation mark is only ever part of the text."""
    mappable: bool = True
    """False for a table that is read beside another, which is the one that `imports.columns` describes."""
    unpack: Unpack = _no_rows
    """Gives the rows in a JSON value whose shape it knows."""
    unpack_lines: Unpack = _no_rows
    """Gives the rows in the lines of a `.txt` file whose layout it knows."""

    def renamed(self, chosen: Mapping[str, str]) -> "Columns":
        if unknown := chosen.keys() - self.names.keys():
            raise InputError(f"imports.columns has no {min(unknown)}. The columns are: {', '.join(self.names)}.")
        taken = {plain_name(name) for name in chosen.values()}
        names = {
            ours: [name for name in theirs if plain_name(name) not in taken] for ours, theirs in self.names.items()
        }
        names |= {ours: [name] for ours, name in chosen.items()}
        return replace(self, names=names, required=[*self.required, *chosen])

    def without(self, *unwanted: str) -> "Columns":
        return replace(self, names={ours: theirs for ours, theirs in self.names.items() if ours not in unwanted})

    def match(self, header: Iterable[Any]) -> dict[str, str]:
        """The header's name for each of our columns that it has."""
        present = {plain_name(cell): str(cell) for cell in reversed(list(header)) if cell is not None}
        found = {
            ours: [present[n] for n in map(plain_name, theirs) if n in present] for ours, theirs in self.names.items()
        }
        return {ours: theirs[0] for ours, theirs in found.items() if theirs}

    def fits(self, header: Iterable[Any]) -> bool:
        return self.match(header).keys() >= set(self.required)

    def require(self, header: Sequence[Any], file_name: str) -> None:
        found = self.match(header)
        if name := next((name for name in self.required if name not in found), None):
            seen = ", ".join(str(cell)[:40] for cell in header[:30] if not is_blank(cell))
            mapping = f", or pass --set imports.columns.{name}=NAME" if self.mappable else ""
            raise InputError(f"{file_name} has no column {self.names[name][0]!r}; it has: {seen}. Rename one{mapping}.")

    def header_among(self, all_lines: Iterable[Line]) -> Line:
        """Titles may come before the header, and the rows after it may hold words such as "tweet" and "photo"."""
        lines = first_lines(all_lines)
        widest = max((line.filled for line in lines), default=0)
        candidates: list[Line] = []
        for line in lines:
            if not (candidates and self._matches_by_its_values(line, lines)):
                candidates.append(line)
                if line.filled == widest and self.fits(line.cells):
                    break
        return max(
            candidates,
            key=lambda line: (self.fits(line.cells), 2 * line.filled > widest, len(self.match(line.cells))),
            default=NO_HEADER,
        )

    def _matches_by_its_values(self, line: Line, lines: Sequence[Line]) -> bool:
        """Whether every cell that looks like a column's name also stands in that column of a different row."""
        named = set(self.match(line.cells).values())
        elsewhere = {
            cell
            for other in lines
            if other.cells != line.cells and other.filled > 1
            for cell, theirs in zip(line.cells, other.cells, strict=False)
            if cell == theirs
        }
        return bool(named) and named <= elsewhere
