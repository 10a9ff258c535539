"""Reads a sheet of an `.xls` or `.ods` workbook into lines of cells."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from xpose_ray.errors import InputError
from xpose_ray.sources.limits import MAX_UNPACKING_MIB
from xpose_ray.sources.tabular.capped import call_capped
from xpose_ray.sources.tabular.columns import Columns, Line
from xpose_ray.sources.tabular.sheets import chosen_sheet, with_merged_cells
from xpose_ray.sources.tabular.table_size import TableSize
from xpose_ray.workspace.table_files import XLSX_FIRST_INEXACT


def read_other_sheet(data: bytes, file_name: str, columns: Columns, name: str | None) -> tuple[str, list[Line]]:
    try:
        return call_capped(MAX_UNPACKING_MIB, _read, data, file_name, columns, name)
    except MemoryError:
        raise TableSize(file_name).refusal(f"takes over {MAX_UNPACKING_MIB:,} MiB when unpacked") from None


def _read(data: bytes, file_name: str, columns: Columns, name: str | None) -> tuple[str, list[Line]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {title: partial(_lines, book, title, file_name) for title in book.sheet_names}
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        title = chosen_sheet(sheets, shown, columns, name, file_name)
        return title, with_merged_cells(list(sheets[title]()), _merged_ranges(book, title), file_name)
    except CalamineError as error:
        raise InputError(
            f"{file_name} is not a whole workbook, or has a password: {error}. Save it as XLSX."
        ) from error


def _merged_ranges(book: CalamineWorkbook, title: str) -> list[tuple[int, int, int, int]]:
    try:
        merged = book.get_sheet_by_name(title).merged_cell_ranges
    except MergedCellsNotSupported:
        return []
    return [(left + 1, top + 1, right + 1, bottom + 1) for (top, left), (bottom, right) in merged]


def _lines(book: CalamineWorkbook, title: str, file_name: str) -> Iterator[Line]:
    size = TableSize(file_name)
    for number, row in enumerate(book.get_sheet_by_name(title).to_python(skip_empty_area=False), 1):
        size.require(lines=number, columns=len(row))
        if (line := Line(number, list(map(_as_shown, row)))).filled:
            size.add_row(line.cells)
            yield line


def _as_shown(value: Any) -> Any:
    """Every number comes as a float, and an empty cell as an empty text."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < XLSX_FIRST_INEXACT
    return int(value) if is_whole else None if value == "" else value
