"""Rows as a file that a person opens. In a spreadsheet, text stays text."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.errors import SetupError
from xpose_ray.workspace.store import Store, is_uri, resolve
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
XLSX_MAX_CHARS = 32_767
XLSX_CUT_MARK = " … [cut to fit the cell; .csv and .jsonl have it whole]"
XLSX_MAX_ROWS = 1_048_575
# Excel refuses a sheet with over 65,530 links, and a row can have three.
XLSX_MAX_LINKED_ROWS = 20_000
XLSX_COLUMN_CHARS = 22
XLSX_FIRST_INEXACT = 10**15
_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?%?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Link(str):
    """A source's web address, which can be clicked in XLSX. A user's own text never is one."""

    @classmethod
    def of(cls, source: str | None) -> str | None:
        return cls(source) if source and re.fullmatch(r"https?://[^\s\x00-\x1f]{1,2000}", source) else source


def table_suffix(file: str | Path) -> str:
    suffix = Path(str(file).partition("?")[0] if "://" in str(file) else file).suffix.lower()
    if suffix != ".parquet" and suffix not in ROW_WRITERS:
        raise SetupError(
            f"Cannot tell the format of {Path(file).name}. End it with .parquet, {', '.join(ROW_WRITERS)}."
        )
    return suffix


def write_rows(
    location: str | Path,
    rows: Sequence[Row],
    types: Mapping[str, pa.DataType],
    delimiter: str = ",",
    names: Sequence[str] = (),
) -> None:
    """Writes a file or an object whole. The rows all have the same columns; `types` has those that are known."""
    suffix, names = table_suffix(location), names or list(rows[0])
    with writing_whole(location) as draft:
        if suffix == ".parquet":
            pq.write_table(pa.table({n: _column([row[n] for row in rows], types.get(n)) for n in names}), draft)
        elif suffix == ".csv":
            _write_csv(draft, names, rows, delimiter)
        else:
            ROW_WRITERS[suffix](draft, names, rows)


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


def _write_jsonl(file: Path, names: Sequence[str], rows: Iterable[Row]) -> None:
    with file.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f"{_to_json({name: _finite(value) for name, value in row.items()})}\n" for row in rows)


def _finite(value: Any) -> Any:
    """Neither JSON nor XLSX has NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_csv(file: Path, names: Sequence[str], rows: Iterable[Row], delimiter: str = ",") -> None:
    # Without the byte-order mark, Excel garbles whatever is not ASCII.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerow(map(_csv_cell, names))
        writer.writerows(map(_csv_cell, row.values()) for row in rows)


def _csv_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = _as_text(value)
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not _NUMBER.fullmatch(text) else text


def unguarded(cell: Any) -> Any:
    """A cell of one of our CSV files, as it was before it was kept from being a formula."""
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def _write_xlsx(file: Path, names: Sequence[str], rows: Iterable[Row]) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.freeze_panes = "A2"
    for number, values in enumerate(chain([names], map(dict.values, rows)), 1):
        for column, value in enumerate(values, 1):
            set_cell(sheet, number, column, value)
    sheet.auto_filter.ref = sheet.dimensions
    for cell in sheet[1]:
        sheet.column_dimensions[cell.column_letter].width = XLSX_COLUMN_CHARS
    book.save(file)


def set_cell(sheet: Any, row: int, column: int, value: Any) -> Any:
    """Returns the cell, which is never a formula."""
    link, value = value if isinstance(value, Link) and row <= XLSX_MAX_LINKED_ROWS else None, _xlsx_value(value)
    if row > XLSX_MAX_ROWS:
        raise SetupError(f"XLSX holds at most {XLSX_MAX_ROWS:,} rows. Use .csv or .jsonl.")
    cell = sheet.cell(row, column)
    cell.hyperlink = link and str(link)
    cell.value = value
    if link:
        cell.style = "Hyperlink"
    if isinstance(value, str):
        cell.data_type = "s"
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


ROW_WRITERS: dict[str, Callable[[Path, Sequence[str], Iterable[Row]], None]] = {
    ".jsonl": _write_jsonl,
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
}
