"""Reads a sheet of a workbook into lines of cells, as they are shown."""

import html
import io
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import openpyxl
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from xpose_ray.errors import InputError
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.tabular.columns import Columns, Line
from xpose_ray.sources.tabular.table_size import TableSize
from xpose_ray.workspace.table_files import XLSX_FIRST_INEXACT

# A workbook this small cannot unpack to much, and is spared the start of a capped process.
_SMALL_FILE_BYTES, _SMALL_UNPACKED_BYTES = 2**17, 2**21
_CONTROL_CHARACTER = re.compile("_x00[01][0-9A-F]_")
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_LINK = re.compile(rb'<(?:\w+:)?hyperlink\s(?=[^>]*\bref="([A-Z]+\d+))[^>]*\b\w+:id="([^"]+)"')
_FORMULA = re.compile(rb'\sr="([A-Z]+\d+)"[^>]*><(?:\w+:)?f[^>]*>HYPERLINK\((?:"|&quot;)([^"<]+?)(?:"|&quot;)\s*[,)]')
_IS_ITS_OWN_TARGET = re.compile(r"://|\.\w{3,4}\s*\Z")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, OSError, SyntaxError)

# The lines that are not blank, by number.
_Lines = dict[int, Line]


@dataclass(frozen=True)
class SheetReader:
    """Gives the title and the lines of the named sheet, or else of the visible one that has the needed columns."""

    file_name: str
    columns: Columns
    name: str | None

    def read(self, data: bytes, is_xlsx: bool) -> tuple[str, _Lines]:
        size, why = TableSize(self.file_name), f"{self.file_name} is not a whole XLSX workbook, or has a password"
        if not is_xlsx:
            return size.unpacked(self._read_xls_or_ods, data)
        with refusing(why, *_DAMAGE):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        size.require(unpacked_bytes=(stated := sum(member.file_size for member in members)))
        is_deflated = all(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members)
        if is_deflated and len(data) <= _SMALL_FILE_BYTES and stated <= _SMALL_UNPACKED_BYTES:
            return self._read_xlsx(data, why)
        return size.unpacked(self._read_xlsx, data, why)

    def _read_xlsx(self, data: bytes, if_damaged: str) -> tuple[str, _Lines]:
        def rows(title: str) -> Iterator[list[Any]]:
            book[title].reset_dimensions()  # Some programs write a wrong size.
            return (list(map(_as_shown, row)) for row in book[title].iter_rows())

        # openpyxl warns of each feature that it would not save again.
        with refusing(if_damaged, *_DAMAGE), warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            title, lines = self._chosen({each.title: each.sheet_state == "visible" for each in book.worksheets}, rows)
            # openpyxl lists merged cells and links only in the mode that holds every cell of the workbook in memory.
            xml = book._archive.read(path := book[title]._worksheet_path)
            self._fill_merged(lines, (range_boundaries(found.decode()) for found in _MERGED_RANGE.findall(xml)))
            targets = {cell.decode(): html.unescape(target.decode()) for cell, target in _FORMULA.findall(xml)}
            if links := _LINK.findall(xml):
                by_id = {each.Id: each.Target for each in get_dependents(book._archive, get_rels_path(path))}
                targets |= {cell.decode(): by_id[key.decode()] for cell, key in links if key.decode() in by_id}
            self._follow_links(lines, targets)
            return title, lines

    def _read_xls_or_ods(self, data: bytes) -> tuple[str, _Lines]:
        def rows(title: str) -> Iterator[list[Any]]:
            return (list(map(_as_typed, row)) for row in book.get_sheet_by_name(title).to_python(skip_empty_area=False))

        why = f"{self.file_name} is not a whole workbook, or has a password"
        with refusing(why, CalamineError, remedy="Save it as XLSX."):
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            is_shown = {each.name: each.visible == SheetVisibleEnum.Visible for each in book.sheets_metadata}
            title, lines = self._chosen(is_shown, rows)
            with suppress(MergedCellsNotSupported):
                merged = book.get_sheet_by_name(title).merged_cell_ranges
                self._fill_merged(lines, ((left + 1, top + 1, 0, bottom + 1) for (top, left), (bottom, _) in merged))
            return title, lines

    def _chosen(self, is_shown: Mapping[str, bool], rows: Callable[[str], Iterable[list[Any]]]) -> tuple[str, _Lines]:
        def lines(title: str) -> Iterator[Line]:
            size = TableSize(self.file_name)
            for number, cells in enumerate(rows(title), 1):
                size.require(lines=number, columns=len(cells))
                if (line := Line(number, cells)).filled:
                    size.add_row(cells)
                    yield line

        if self.name:
            chosen = [title for title in is_shown if title.strip().casefold() == self.name.strip().casefold()]
        else:
            shown = list(filter(is_shown.get, is_shown))
            chosen = [title for title in shown if self.columns.fits(self.columns.header_among(lines(title)).cells)]
            chosen = chosen or shown[:1]
        if len(chosen) != 1:
            titles = ", ".join(is_shown)
            raise InputError(f"{self.file_name} has the sheets {titles}. Choose with --set imports.sheet=NAME.")
        return chosen[0], {line.number: line for line in lines(chosen[0])}

    def _fill_merged(self, lines: _Lines, ranges: Iterable[tuple[int, int, int, int]]) -> None:
        """A cell that is merged downwards, such as one label for several posts, stands in each of its rows."""
        size, added, last, merged = TableSize(self.file_name), 0, max(lines, default=0), defaultdict(list)
        for column, top, _, bottom in ranges:
            if top in lines and len(first := lines[top].cells) >= column:
                for line in filter(None, map(lines.get, range(top + 1, min(bottom, last) + 1))):
                    added += max(column - len(line.cells), 1)
                    size.require(cells=added)
                    _widened(line, column)[column - 1] = first[column - 1]
                    merged[line.number].append(column)
        lines |= {number: lines[number]._replace(merged=columns) for number, columns in merged.items()}

    def _follow_links(self, lines: _Lines, targets: Mapping[str, str]) -> None:
        """In a column of images or addresses, a cell that says "View photo" stands for the target of its link."""
        header = self.columns.header_among(lines.values())
        names = {name for ours, name in self.columns.match(header.cells).items() if ours in ("image", "url")}
        linked = {number for number, heading in enumerate(header.cells, 1) if str(heading) in names}
        for cell, target in targets.items():
            number, column = coordinate_to_tuple(cell)
            if number > header.number and column in linked and number in lines:
                cells = _widened(lines[number], column)
                if not _IS_ITS_OWN_TARGET.search(str(cells[column - 1])):
                    cells[column - 1] = target if "://" in target else unquote(target)


def _widened(line: Line, width: int) -> list[Any]:
    line.cells.extend([None] * (width - len(line.cells)))
    return line.cells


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


def _as_typed(value: Any) -> Any:
    """Calamine gives every number as a float, and an empty cell as an empty text."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < XLSX_FIRST_INEXACT
    return int(value) if is_whole else None if value == "" else value
