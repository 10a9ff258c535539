"""Adds the results to a copy of the user's workbook, which keeps its other sheets, styles, links and formulas."""

import io
import warnings
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from xpose_ray.commands.check.columns import added_by_check
from xpose_ray.errors import InputError
from xpose_ray.sources.limits import MAX_TABLE_MIB, MAX_UNPACKING_MIB
from xpose_ray.sources.tabular.capped import call_capped
from xpose_ray.sources.tabular.columns import Line
from xpose_ray.sources.tabular.tables import Table, column_names
from xpose_ray.workspace.table_files import fit_column, fit_row, set_cell, writing_whole
from xpose_ray.workspace.units import Row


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

    earlier = sorted(places[name] for name in added_by_check(list(places)))
    for cells in sheet.iter_cols(earlier[0], earlier[-1], header.number, table.records[-1].number) if earlier else ():
        for cell in cells:
            cell.value, cell.hyperlink, cell.style = None, None, "Normal"
    used = {places[name] for record in table.records for name in record.cells} - set(earlier)
    merged = [cells.max_col for cells in sheet.merged_cells.ranges if cells.max_row >= header.number]
    first = earlier[0] if len(earlier) >= len(added[0]) else max([*used, *merged]) + 1
    _split_column_ranges(sheet, first + len(added[0]))
    model = sheet.cell(header.number, max(used))
    for number, name in enumerate(added[0], first):
        heading = set_cell(sheet, header.number, number, name)
        heading.font, heading.fill = copy(model.font), copy(model.fill)
        rows = zip(table.records, added, strict=True)
        fit_column(heading, [set_cell(sheet, record.number, number, row[name]) for record, row in rows], True)
    for record in table.records:
        fit_row([sheet.cell(record.number, number) for number in range(first, first + len(added[0]))])
    book.save(draft)


def _split_column_ranges(sheet: Any, up_to: int) -> None:
    """Like columns are saved as one range, so hiding or widening the first of them would change them all."""
    for columns in [columns for columns in sheet.column_dimensions.values() if columns.min]:
        for number in range(columns.min, min(columns.max, up_to) + 1):
            own = sheet.column_dimensions[get_column_letter(number)] = copy(columns)
            own.index, own.min, own.max = get_column_letter(number), number, number if number < up_to else columns.max
