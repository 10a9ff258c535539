"""Rows as a file that a person opens. In a spreadsheet, text stays text."""

import csv
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from rich.cells import cell_len

from xpose_ray.errors import SetupError
from xpose_ray.workspace.store import Store, is_uri, resolve
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

SUFFIXES = (".parquet", ".jsonl", ".csv", ".xlsx")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
XLSX_MAX_CHARS = 32_767
XLSX_CUT_MARK = " … [cut to fit the cell; .csv and .jsonl have it whole]"
XLSX_MAX_ROWS = 1_048_575
# Excel refuses a sheet with over 65,530 links, and a row can have two.
XLSX_MAX_LINKED_ROWS = 30_000
XLSX_NARROWEST_CHARS, XLSX_WIDEST_CHARS = 10, 48
XLSX_LINE_PT, XLSX_MOST_LINES = 17, 12
XLSX_FIRST_INEXACT = 10**15
_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?%?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Link(NamedTuple):
    """A source's web address, which can be clicked in XLSX. A user's own text never is one."""

    address: str
    label: str

    @classmethod
    def of(cls, source: str | None, label: str | None = None) -> "Link | str | None":
        is_address = source and re.fullmatch(r"https?://[^\s\x00-\x1f]{1,2000}", source)
        return cls(source, label or source) if source and is_address else source


class Percentage(float):
    """A share, which XLSX shows as a percentage."""


def table_suffix(file: str | Path) -> str:
    suffix = Path(str(file).partition("?")[0] if "://" in str(file) else file).suffix.lower()
    if suffix not in SUFFIXES:
        raise SetupError(f"Cannot tell the format of {Path(file).name}. End it with {', '.join(SUFFIXES)}.")
    return suffix


def write_rows(
    location: str | Path,
    names: Sequence[str],
    rows: Iterable[Row],
    types: Mapping[str, pa.DataType] | None = None,
    delimiter: str = ",",
    optional: Collection[str] = (),
) -> None:
    """Writes a file or an object whole. `types` has those that are known. XLSX hides empty `optional` columns."""
    suffix, lines = table_suffix(location), ([row.get(name) for name in names] for row in rows)
    with writing_whole(location) as draft:
        if suffix == ".parquet":
            columns = zip(*chain([names], lines), strict=True)
            pq.write_table(pa.table({name: _column(cells, (types or {}).get(name)) for name, *cells in columns}), draft)
        elif suffix == ".csv":
            _write_csv(draft, chain([names], lines), delimiter)
        elif suffix == ".jsonl":
            _write_jsonl(draft, names, lines)
        else:
            _write_xlsx(draft, names, lines, optional)


@contextmanager
def writing_whole(location: str | Path) -> Iterator[Path]:
    """A draft to write, which takes the place of the file or object only once it is finished."""
    filesystem, path = resolve(location)
    folder, _, name = path.rpartition("/")
    if not is_uri(location):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFolder("draft", None if is_uri(location) else Path(path).parent) as scratch:
        yield (draft := scratch / "draft")
        if is_uri(location):
            with pa.memory_map(str(draft)) as mapped:
                Store(filesystem, folder).write(name, mapped.read_buffer())
        else:
            draft.replace(path)


def _column(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, OverflowError):
        # A spreadsheet's column can hold numbers and words, and Parquet's cannot.
        return pa.array([None if value is None else _as_text(value) for value in values], pa.string())


def _write_jsonl(file: Path, names: Sequence[str], lines: Iterable[Sequence[Any]]) -> None:
    with file.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f"{_to_json(dict(zip(names, map(_finite, line), strict=True)))}\n" for line in lines)


def _finite(value: Any) -> Any:
    """Neither JSON nor XLSX has NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_csv(file: Path, lines: Iterable[Sequence[Any]], delimiter: str) -> None:
    # Without the byte-order mark, Excel garbles whatever is not ASCII.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(map(_csv_cell, line) for line in lines)


def _csv_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = _as_text(value)
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not _NUMBER.fullmatch(text) else text


def unguarded(cell: Any) -> Any:
    """A cell of one of our CSV files, as it was before it was kept from being a formula."""
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def _write_xlsx(file: Path, names: Sequence[str], lines: Iterable[Sequence[Any]], optional: Collection[str]) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.freeze_panes = "A2"
    for number, line in enumerate(chain([names], lines), 1):
        for column, value in enumerate(line, 1):
            set_cell(sheet, number, column, value)
    sheet.auto_filter.ref = sheet.dimensions
    for name, (heading, *cells) in zip(names, sheet.iter_cols(), strict=False):
        heading.font = openpyxl.styles.Font(name=heading.font.name, size=heading.font.size, bold=True)
        fit_column(heading, cells, name in optional)
    for cells in sheet.iter_rows(min_row=2):
        fit_row(cells)
    book.save(file)


def fit_column(heading: Any, cells: Sequence[Any], is_optional: bool) -> None:
    """Makes the column as wide as its contents, within bounds, and wraps what is longer."""
    from openpyxl.styles import Alignment

    lengths = [cell_len(str(cell.value)[:XLSX_WIDEST_CHARS]) for cell in cells if cell.value is not None]
    column = heading.parent.column_dimensions[heading.column_letter]
    # The heading leaves room for its filter's button.
    column.width = min(max(XLSX_NARROWEST_CHARS, len(str(heading.value)) + 2, *lengths), XLSX_WIDEST_CHARS) + 2
    column.hidden = is_optional and not lengths
    wrapped = Alignment(vertical="top", wrap_text=True)
    for cell in (heading, *cells):
        cell.alignment = wrapped


def fit_row(cells: Sequence[Any]) -> None:
    """Makes the row tall enough for these wrapped cells. LibreOffice would not, nor Excel if the row has a height."""
    sheet, lines = cells[0].parent, 1
    for cell in cells:
        # A line that is wrapped between words ends some characters short.
        width = sheet.column_dimensions[cell.column_letter].width - 2
        paragraphs = str(cell.value or "")[: XLSX_MOST_LINES * XLSX_WIDEST_CHARS].splitlines()
        lines = max(lines, sum(math.ceil(cell_len(paragraph) / width) or 1 for paragraph in paragraphs))
    row = sheet.row_dimensions[cells[0].row]
    row.height = max(row.height or 0, XLSX_LINE_PT * min(lines, XLSX_MOST_LINES))


def set_cell(sheet: Any, row: int, column: int, value: Any) -> Any:
    """Returns the cell, which is never a formula."""
    link = None
    if isinstance(value, Link):
        link, value = value if row <= XLSX_MAX_LINKED_ROWS else (None, value.address)
    if row > XLSX_MAX_ROWS:
        raise SetupError(f"XLSX holds at most {XLSX_MAX_ROWS:,} rows. Use .csv or .jsonl.")
    cell = sheet.cell(row, column)
    cell.hyperlink = link
    cell.value = written = _xlsx_value(value)
    if link:
        cell.style = "Hyperlink"
    if isinstance(written, str):
        cell.data_type = "s"
    elif isinstance(value, Percentage):
        cell.number_format = "0%"
    elif isinstance(value, datetime) and value.time() == time():
        cell.number_format = "yyyy-mm-dd"
    return cell


def _xlsx_value(value: Any) -> Any:
    if isinstance(value, float):
        return _finite(value)
    is_exact = isinstance(value, int) and abs(value) < XLSX_FIRST_INEXACT
    if value is None or is_exact or (isinstance(value, date | time) and not getattr(value, "tzinfo", None)):
        return value
    text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _as_text(value))
    # Excel counts an emoji as two characters.
    if len(units := text.encode("utf-16-le", "replace")) <= 2 * XLSX_MAX_CHARS:
        return text
    return units[: 2 * (XLSX_MAX_CHARS - len(XLSX_CUT_MARK))].decode("utf-16-le", "ignore") + XLSX_CUT_MARK


def _as_text(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return _to_json(value) if isinstance(value, list | dict) else str(value)


def _to_json(value: Any) -> str:
    # Many readers of JSON Lines also break lines at these three.
    line_breaks = {ord(mark): f"\\u{ord(mark):04x}" for mark in "\x85\u2028\u2029"}
    return json.dumps(value, ensure_ascii=False, default=_as_text).translate(line_breaks)
