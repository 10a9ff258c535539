"""Splits CSV and its kin into lines of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from xpose_ray.errors import InputError
from xpose_ray.sources.limits import MAX_ROW_MIB
from xpose_ray.sources.tabular.columns import Columns, Line, first_lines
from xpose_ray.sources.tabular.encoded_text import EncodedText
from xpose_ray.sources.tabular.table_size import TableSize

DELIMITERS = ",\t;|"
HEAD_CHARS = 2**18

csv.field_size_limit(2**31 - 1)


def find_layout(text: str, columns: Columns, usual: str = ",") -> tuple[str, Line]:
    """The delimiter under which a header names most of the columns, and that header."""
    layouts = []
    for delimiter in dict.fromkeys(usual + DELIMITERS):
        lines = first_lines(_lines(text[:HEAD_CHARS], delimiter))
        header = columns.header_among(lines)
        # A file of one column shows its delimiter only by which marks it leaves unquoted.
        is_even = all(len(line.cells) <= len(header.cells) for line in lines)
        rank = (columns.fits(header.cells), len(columns.match(header.cells)), len(header.cells), is_even)
        layouts.append((rank, delimiter, header))
    return max(layouts, key=lambda layout: layout[0])[1:]


def read_lines(text: EncodedText, delimiter: str, header: Line, columns: Columns, file_name: str) -> Iterator[Line]:
    """Those that are not blank."""
    quoted, is_padded = columns.quoted, False
    if quoted and delimiter == "\t":
        # Tab-separated files are as often written with no quoting at all.
        quoted = b'"' in text.data and not any(line.fault for line in _split(text, file_name, delimiter=delimiter))
    elif quoted:
        # A typed file may have a space after each delimiter. In any other, a cell's leading space is its own.
        headings = [name for name in header.cells[1:] if name]
        is_padded = bool(headings) and all(name.startswith(" ") for name in headings)
        is_padded |= any(re.search(f'{re.escape(delimiter)} +"[^"]', piece) for piece in text.pieces())
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return _split(text, file_name, delimiter=delimiter, skipinitialspace=is_padded, quoting=quoting)


class _RowSource:
    """Gives the CSV reader the text's lines, and can give a row's lines again."""

    def __init__(self, text: EncodedText, size: TableSize) -> None:
        self._stream, self._size = text.open(), size
        self._again: list[str] = []
        self._row: list[str] = []
        self._row_chars = 0

    def __iter__(self) -> "_RowSource":
        return self

    def __next__(self) -> str:
        if not (line := self._again.pop() if self._again else self._stream.readline(MAX_ROW_MIB * 2**20 + 1)):
            raise StopIteration
        self._row.append(line)
        self._row_chars += len(line)
        if len(self._row) > 1 or self._row_chars > HEAD_CHARS:
            self._size.require(row_bytes=self._row_chars, lines=len(self._row))
        return line

    def start_row(self) -> None:
        self._row, self._row_chars = [], 0

    def keep_first_line(self) -> str:
        """The row's other lines will be read again."""
        self._again.extend(reversed(self._row[1:]))
        return self._row[0]


def _split(text: EncodedText, file_name: str, **dialect: Any) -> Iterator[Line]:
    """After a row with a stray quote, reading goes on at the next line."""
    size = TableSize(file_name)
    source = _RowSource(text, size)
    rows = csv.reader(source, strict=True, **dialect)
    for number in count(1):
        source.start_row()
        try:
            line = Line(number, next(rows))
        except StopIteration:
            return
        except csv.Error:
            line = _alone(source.keep_first_line(), number, file_name, dialect)
        size.require(lines=number, columns=len(line.cells))
        if line.fault or "".join(line.cells).strip():
            yield line


def _alone(text: str, number: int, file_name: str, dialect: dict[str, Any]) -> Line:
    # A space after a closing quote is no fault.
    text = re.sub(f'" +(?={re.escape(dialect["delimiter"])}|$)', '"', text.rstrip("\r\n"))
    try:
        return Line(number, next(csv.reader([text], strict=True, **dialect)))
    except csv.Error as error:
        fault = InputError(f"{file_name}, row {number} has a stray or unclosed quote ({error}).")
        unquoted: dict[str, Any] = dialect | {"quoting": csv.QUOTE_NONE}
        return Line(number, next(csv.reader([text], **unquoted)), fault)


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return (Line(number, cells) for number, cells in enumerate(rows, 1))
