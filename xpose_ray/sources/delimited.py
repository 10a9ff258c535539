"""Splits CSV and its kin into lines of cells."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from xpose_ray.errors import InputError
from xpose_ray.sources.columns import Columns, Line, first_lines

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


def read_lines(text: str, delimiter: str, header: Line, columns: Columns, file_name: str) -> list[Line]:
    if columns.quoted:
        # A typed file may have a space after each delimiter. In any other, a cell's leading space is its own.
        headings = [name for name in header.cells[1:] if name]
        is_padded = delimiter != "\t" and bool(headings) and all(name.startswith(" ") for name in headings)
        is_padded |= delimiter != "\t" and bool(re.search(f'{re.escape(delimiter)} +"[^"]', text))
        lines = list(_quoted_lines(text, delimiter, is_padded, file_name))
        # Tab-separated files are as often written with no quoting at all.
        if delimiter != "\t" or not any(line.fault for line in lines):
            return lines
    return list(_lines(text, delimiter, quoting=csv.QUOTE_NONE))


def _lines(text: str, delimiter: str, **dialect: Any) -> Iterator[Line]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)
    return (Line(number, cells) for number, cells in enumerate(rows, 1))


def _quoted_lines(text: str, delimiter: str, is_padded: bool, file_name: str) -> Iterator[Line]:
    """After a row with a stray quote, reading goes on at the next line."""
    stream, number = io.StringIO(text, newline=""), 0
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": is_padded}
    while (start := stream.tell()) < len(text):
        number += 1
        try:
            yield Line(number, next(csv.reader(iter(stream.readline, ""), strict=True, **dialect)))
        except csv.Error:
            stream.seek(start)
            # A space after a closing quote is no fault.
            line = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', stream.readline().rstrip("\r\n"))
            try:
                yield Line(number, next(csv.reader([line], strict=True, **dialect)))
            except csv.Error as error:
                fault = InputError(f"{file_name}, row {number} has a stray or unclosed quote ({error}).")
                yield Line(number, next(csv.reader([line], quoting=csv.QUOTE_NONE, **dialect)), fault)
