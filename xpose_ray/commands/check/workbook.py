"""Adds the results to a copy of the user's workbook, which keeps its other sheets, styles, links and formulas."""

import io
import warnings
from collections.abc import Sequence
from copy import copy
from pathlib import Path

import openpyxl
from openpyxl.utils.cell import get_column_letter

from xpose_ray.errors import InputError
from xpose_ray.sources.limits import MAX_TABLE_MIB, MAX_UNPACKING_MIB
from xpose_ray.sources.tabular.capped import call_capped
from xpose_ray.sources.tabular.columns import Line
from xpose_ray.sources.tabular.tables import Table, column_names
from xpose_ray.workspace.table_files import XLSX_COLUMN_CHARS, set_cell, writing_whole
from xpose_ray.workspace.units import Row

PROSE_CHARS = 60


def write_into_copy(out: str | Path, table: Table, header: Line, added: Sequence[Row]) -> None:
    """`added` has our cells for each of the table's records. Columns of an earlier check are written over."""
    # A copy holds every sheet, and a cell for each place in a merged range, so it can be far larger than the table.
    with writing_whole(out) as draft:
        try:
            call_capped(MAX_UNPACKING_MIB, _save_copy, draft, table.file.read(MAX_TABLE_MIB), table, header, added)
        except MemoryError:
            raise InputError(
                f"A copy of {table.file.name} takes over {MAX_UNPACKING_MIB:,} MiB when unpacked. The results are "
                "kept: run again with an --out that ends in .csv or .parquet."
            ) from None


def _save_copy(draft: Path, data: bytes, table: Table, header: Line, added: Sequence[Row]) -> None:
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data), rich_text=True)
    sheet = book[table.layout.sheet]
    places = {name: number for number, name in enumerate(column_names(header), 1)}
    # A saved copy has no results of formulas until a spreadsheet opens it, and it must be fit to check again.
    for record in table.records:
        for name in table.found.values():
            if sheet.cell(record.number, places[name]).data_type == "f":
                set_cell(sheet, record.number, places[name], record.cells[name])

    last = max(places[name] for record in table.records for name in record.cells)
    merged = [cells.max_col for cells in sheet.merged_cells.ranges if cells.max_row >= header.number]
    new = [name for name in added[0] if name not in places]
    for number, name in enumerate(new, max([last, *merged]) + 1):
        places[name] = number
        heading, model = set_cell(sheet, header.number, number, name), sheet.cell(header.number, last)
        heading.font, heading.fill = copy(model.font), copy(model.fill)
        is_prose = any(isinstance(row[name], str) and len(row[name]) > PROSE_CHARS for row in added)
        sheet.column_dimensions[get_column_letter(number)].width = PROSE_CHARS if is_prose else XLSX_COLUMN_CHARS
    for record, cells in zip(table.records, added, strict=True):
        for name, value in cells.items():
            cell = set_cell(sheet, record.number, places[name], value)
            if isinstance(value, float):
                cell.number_format = "0.00"
    book.save(draft)
