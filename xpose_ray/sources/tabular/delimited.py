"""Splits CSV and its kin into lines of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from xpose_ray.errors import InputError
from xpose_ray.sources.files import EncodedText
from xpose_ray.sources.limits import MAX_ROW_MIB
from xpose_ray.sources.tabular.columns import Columns, Line, first_lines
from xpose_ray.sources.tabular.table_size import TableSize

DELIMITERS = ",\t;|"
HEAD_CHARS = 2**18

csv.field_size_limit(2**31 - 1)


def find_layout(text: str, columns: Columns, usual: str = ",") -> tuple[str, Line]:
    """The delimiter under which a header names most of the columns, and that header."""
    layouts = []
    for delimiter in dict.fromkeys(usual + DELIMITERS):
        rows = csv.reader(io.StringIO(text[:HEAD_CHARS], newline=""), delimiter=delimiter)
        lines = first_lines(Line(number, cells) for number, cells in enumerate(rows, 1))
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


def _split(text: EncodedText, file_name: str, **dialect: Any) -> Iterator[Line]:
    """After a row with a stray quote, reading goes on at its second line."""
    size, stream = TableSize(file_name), text.open()
    of_this_row, to_read_again = list[str](), list[str]()

    def source() -> Iterator[str]:
        chars = 0
        while line := to_read_again.pop() if to_read_again else stream.readline(MAX_ROW_MIB * 2**20 + 1):
            chars = len(line) + (chars if of_this_row else 0)
            of_this_row.append(line)
            if len(of_this_row) > 1 or chars > HEAD_CHARS:
                size.require(row_bytes=chars, lines=len(of_this_row))
            yield line

    rows = csv.reader(source(), strict=True, **dialect)
    for number in count(1):
        of_this_row.clear()
        try:
            line = Line(number, next(rows))
        except StopIteration:
            return
        except csv.Error:
            line = _alone(of_this_row[0], number, file_name, dialect)
            to_read_again.extend(reversed(of_this_row[1:]))
            # An unclosed quote has used up the source.
            rows = csv.reader(source(), strict=True, **dialect)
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
