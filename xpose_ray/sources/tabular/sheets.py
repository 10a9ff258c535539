"""Reads a sheet of a workbook into lines of cells, as they are shown."""

import io
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from xpose_ray.errors import InputError
from xpose_ray.sources.limits import MAX_UNPACKING_MIB
from xpose_ray.sources.tabular.capped import call_capped
from xpose_ray.sources.tabular.columns import Columns, Line, first_lines
from xpose_ray.sources.tabular.sheet_links import with_link_targets
from xpose_ray.sources.tabular.table_size import TableSize
from xpose_ray.workspace.table_files import XLSX_FIRST_INEXACT

# A workbook this small cannot unpack to much, and is spared the start of a capped process.
_SMALL_FILE_BYTES, _SMALL_UNPACKED_BYTES = 2**17, 2**21
_CONTROL_CHARACTER = re.compile("_x00[01][0-9A-F]_")
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, OSError, SyntaxError)


def read_sheet(data: bytes, file_name: str, columns: Columns, name: str | None) -> tuple[str, list[Line]]:
    """The named sheet, or else the one that has the needed columns, with its name."""
    size = TableSize(file_name)
    with _naming_damage(file_name):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    size.require(unpacked_bytes=(stated := sum(member.file_size for member in members)))
    is_deflated = all(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members)
    if is_deflated and len(data) <= _SMALL_FILE_BYTES and stated <= _SMALL_UNPACKED_BYTES:
        return _read(data, file_name, columns, name)
    try:
        return call_capped(MAX_UNPACKING_MIB, _read, data, file_name, columns, name)
    except MemoryError:
        raise size.refusal(f"takes over {MAX_UNPACKING_MIB:,} MiB when unpacked") from None


def _read(data: bytes, file_name: str, columns: Columns, name: str | None) -> tuple[str, list[Line]]:
    # openpyxl warns of each feature that it would not save again.
    with _naming_damage(file_name), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: partial(_lines, sheet, file_name) for sheet in book.worksheets}
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheet = book[chosen_sheet(sheets, shown, columns, name, file_name)]
        # openpyxl lists merged cells and links only in the mode that holds every cell of the workbook in memory.
        with sheet._get_source() as source:
            xml = source.read()
        ranges = [range_boundaries(found.decode()) for found in _MERGED_RANGE.findall(xml)]
        lines = with_merged_cells(list(_lines(sheet, file_name)), ranges, file_name)
        return sheet.title, with_link_targets(lines, columns, xml, book._archive, sheet._worksheet_path)


@contextmanager
def _naming_damage(file_name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{file_name} is not a whole XLSX workbook, or has a password: {error}") from error


def chosen_sheet(
    sheets: Mapping[str, Callable[[], Iterator[Line]]],
    shown: Sequence[str],
    columns: Columns,
    name: str | None,
    file_name: str,
) -> str:
    if name:
        chosen = [title for title in sheets if title.strip().casefold() == name.strip().casefold()]
    else:
        fitting = [title for title in shown if columns.fits(columns.header_among(first_lines(sheets[title]())).cells)]
        chosen = fitting or list(shown[:1])
    if len(chosen) != 1:
        raise InputError(f"{file_name} has the sheets {', '.join(sheets)}. Choose with --set imports.sheet=NAME.")
    return chosen[0]


def _lines(sheet: Any, file_name: str) -> Iterator[Line]:
    """Those that are not blank."""
    sheet.reset_dimensions()  # Some programs write a wrong size.
    size = TableSize(file_name)
    for number, row in enumerate(sheet.iter_rows(), 1):
        size.require(lines=number, columns=len(row))
        if (line := Line(number, list(map(_as_shown, row)))).filled:
            size.add_row(line.cells)
            yield line


def _as_shown(cell: Any) -> Any:
    """A spreadsheet stores 85% as 0.85, an error such as #N/A as text, and only 15 digits of a number."""
    value = cell.value
    if cell.data_type == "e":
        return None
    if isinstance(value, str):
        return _CONTROL_CHARACTER.sub(lambda escaped: unescape(escaped[0]), value)
    if type(value) in (int, float) and "%" in cell.number_format:
        return f"{value * 100:.12g}%"
    return float(value) if type(value) is int and abs(value) >= XLSX_FIRST_INEXACT else value


def with_merged_cells(lines: list[Line], ranges: Iterable[tuple[int, int, int, int]], file_name: str) -> list[Line]:
    """A cell that is merged downwards, such as one label for several posts, stands in each of its rows."""
    cells = {line.number: list(line.cells) for line in lines}
    merged = defaultdict(list)
    size, added = TableSize(file_name), 0
    for column, top, _, bottom in ranges:
        if len(first := cells.get(top, [])) >= column:
            for number in filter(cells.get, range(top + 1, min(bottom, lines[-1].number) + 1)):
                row = cells[number]
                merged[number].append(column)
                added += max(column - len(row), 1)
                size.require(cells=added)
                row.extend([None] * (column - len(row)))
                row[column - 1] = first[column - 1]
    return [Line(number, row, merged=merged.get(number, ())) for number, row in cells.items()]
