"""Rows as a file that a person opens. In a spreadsheet, text stays text."""

import csv
import json
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.errors import SetupError
from xpose_ray.workspace.store import Store, resolve
from xpose_ray.workspace.units import Row

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
XLSX_MAX_CHARS = 32_767
XLSX_MAX_ROWS = 1_048_575
XLSX_COLUMN_CHARS = 22
XLSX_FIRST_INEXACT = 10**15
_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?%?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Percentage(str):
    """A spreadsheet's number as it was shown, such as "85%". In a spreadsheet it becomes that number again."""


def table_suffix(file: str | Path) -> str:
    suffix = Path(str(file).partition("?")[0] if "://" in str(file) else file).suffix.lower()
    if suffix != ".parquet" and suffix not in ROW_WRITERS:
        raise SetupError(
            f"Cannot tell the format of {Path(file).name}. End it with .parquet, {', '.join(ROW_WRITERS)}."
        )
    return suffix


def write_rows(
    location: str | Path, rows: Sequence[Row], types: Mapping[str, pa.DataType], delimiter: str = ","
) -> None:
    """Writes a file or an object whole. The rows all have the same columns; `types` has those that are known."""
    suffix, names = table_suffix(location), list(rows[0])
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        if suffix == ".parquet":
            pq.write_table(pa.table({n: _column([row[n] for row in rows], types.get(n)) for n in names}), draft)
        elif suffix == ".csv":
            _write_csv(draft, names, rows, delimiter)
        else:
            ROW_WRITERS[suffix](draft, names, rows)
        filesystem, path = resolve(location)
        root, _, name = path.rpartition("/")
        Store(filesystem, root).write(name, draft.read_bytes())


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


def _write_xlsx(file: Path, names: Sequence[str], rows: Iterable[Row]) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.freeze_panes = "A2"
    for number, values in enumerate([names, *(list(row.values()) for row in rows)], 1):
        for column, value in enumerate(map(_xlsx_value, values), 1):
            if number > XLSX_MAX_ROWS or (isinstance(value, str) and len(value) > XLSX_MAX_CHARS):
                raise SetupError(f"Row {number}, {names[column - 1]}, is more than XLSX can hold. Use .csv or .jsonl.")
            cell = sheet.cell(number, column, value)
            if isinstance(value, Percentage):
                cell.value, cell.number_format = float(value[:-1]) / 100, "0.00%" if "." in value else "0%"
            elif isinstance(value, str):
                cell.data_type = "s"
            elif isinstance(value, datetime) and value.time() == time():
                cell.number_format = "yyyy-mm-dd"
    sheet.auto_filter.ref = sheet.dimensions
    for cell in sheet[1]:
        sheet.column_dimensions[cell.column_letter].width = XLSX_COLUMN_CHARS
    book.save(file)


def _xlsx_value(value: Any) -> Any:
    if isinstance(value, float):
        return _finite(value)
    is_exact = isinstance(value, int) and abs(value) < XLSX_FIRST_INEXACT
    if (
        value is None
        or is_exact
        or isinstance(value, Percentage)
        or (isinstance(value, date | time) and not getattr(value, "tzinfo", None))
    ):
        return value
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _as_text(value))


def _as_text(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if isinstance(value, date | time):
        return value.isoformat()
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
