"""Reads a sheet of a workbook into lines of cells, as they are shown."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from xpose_ray.errors import InputError
from xpose_ray.sources.columns import Columns, Line, first_lines
from xpose_ray.sources.files import File
from xpose_ray.sources.limits import MAX_FILE_MIB
from xpose_ray.workspace.table_files import XLSX_FIRST_INEXACT

_CONTROL_CHARACTER = re.compile("_x00[01][0-9A-F]_")
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, OSError, SyntaxError)


def read_sheet(file: File, columns: Columns, name: str | None) -> tuple[str, list[Line]]:
    """The named sheet, or else the one that has the needed columns, with its name."""
    data = io.BytesIO(file.read())
    try:
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > MAX_FILE_MIB * 2**20:
            raise InputError(f"{file.name} is over {MAX_FILE_MIB:,} MiB when unpacked. Save it as several files.")
        # openpyxl warns of each feature that it would not save again.
        with warnings.catch_warnings(action="ignore"):
            sheet = _chosen(openpyxl.load_workbook(data, read_only=True, data_only=True), columns, name, file)
            return sheet.title, _with_merged_cells([line for line in _lines(sheet) if line.filled], sheet)
    except _DAMAGE as error:
        raise InputError(f"{file.name} is not a whole XLSX workbook, or has a password: {error}") from error


def _chosen(book: Any, columns: Columns, name: str | None, file: File) -> Any:
    if name:
        sheets = [sheet for sheet in book.worksheets if sheet.title.strip().casefold() == name.strip().casefold()]
    else:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = [s for s in shown if columns.fits(columns.header_among(first_lines(_lines(s))).cells)] or shown[:1]
    if len(sheets) != 1:
        names = ", ".join(book.sheetnames)
        raise InputError(f"{file.name} has the sheets {names}. Choose with --set imports.sheet=NAME.")
    return sheets[0]


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs write a wrong size.
    return (Line(number, list(map(_as_shown, row))) for number, row in enumerate(sheet.iter_rows(), 1))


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


def _with_merged_cells(lines: list[Line], sheet: Any) -> list[Line]:
    """A cell that is merged downwards, such as one label for several posts, stands in each of its rows."""
    cells = {line.number: list(line.cells) for line in lines}
    # openpyxl lists merged cells only in the mode that holds every cell of the workbook in memory.
    with sheet._get_source() as source:
        ranges = [range_boundaries(found.decode()) for found in _MERGED_RANGE.findall(source.read())]
    for column, top, _, bottom in ranges:
        if len(first := cells.get(top, [])) >= column:
            for row in filter(None, map(cells.get, range(top + 1, min(bottom, lines[-1].number) + 1))):
                row.extend([None] * (column - len(row)))
                row[column - 1] = first[column - 1]
    return [Line(*numbered) for numbered in cells.items()]
