"""Reads a table of any supported format into records, finding its columns by name."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.workspace.table_files import Percentage
from xpose_ray.workspace.workspace import well_formed

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
DELIMITERS = ",\t;|"
MAX_TITLE_ROWS = 20

NumberedRows = Iterable[tuple[int, Sequence[Any]]]


@dataclass(frozen=True)
class Record:
    where: str
    """The file and row, for messages."""
    fields: dict[str, Any]
    """The wanted columns that are filled in, under our names."""
    others: dict[str, Any]
    """The other columns, under the file's names."""
    found: dict[str, str]
    """The file's name for each wanted column that it has."""
    cells: dict[str, Any]
    """The whole row, in the file's order and under its names."""


@dataclass(frozen=True)
class Columns:
    """The columns that a reader wants: each with the names that files give it, best first."""

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    quoted: bool = True
    """False for a format in which a quotation mark is only ever part of the text."""
    mappable: bool = True
    """False for a table that is read beside another, which is the one that `imports.columns` describes."""

    def renamed(self, chosen: Mapping[str, str]) -> "Columns":
        if unknown := chosen.keys() - self.names.keys():
            raise InputError(f"imports.columns has no {min(unknown)}. The columns are: {', '.join(self.names)}.")
        taken = {plain_name(name) for name in chosen.values()}
        names = {
            ours: [name for name in theirs if plain_name(name) not in taken] for ours, theirs in self.names.items()
        }
        names |= {ours: [name] for ours, name in chosen.items()}
        return replace(self, names=names, required=[*self.required, *chosen])

    def match(self, header: Iterable[Any]) -> dict[str, str]:
        """The header's name for each of our columns that it has."""
        present = {plain_name(cell): str(cell) for cell in reversed(list(header)) if cell is not None}
        found = {
            ours: [present[n] for n in map(plain_name, theirs) if n in present] for ours, theirs in self.names.items()
        }
        return {ours: theirs[0] for ours, theirs in found.items() if theirs}

    def score(self, header: Sequence[Any]) -> tuple[bool, int, int]:
        found = self.match(header)
        return all(name in found for name in self.required), len(found), sum(not is_blank(cell) for cell in header)


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def read_table(file: File, columns: Columns, settings: ImportSettings) -> list[Record]:
    """Every row that is not blank. Raises InputError naming the row and the cause."""
    columns = columns.renamed(settings.columns)
    rows = list(_read_rows(file, columns, settings))
    if not rows:
        raise InputError(f"{file.name} has no rows.")
    header = list(dict.fromkeys(name for _, row in rows for name in row))
    _require(file, columns, header)
    found = columns.match(header)
    return [
        Record(
            f"{file.name}, row {number}",
            {ours: row[theirs] for ours, theirs in found.items() if not is_blank(row.get(theirs))},
            {name: value for name, value in row.items() if name not in found.values()},
            found,
            row,
        )
        for number, row in rows
        if not all(map(is_blank, row.values()))
    ]


def _read_rows(file: File, columns: Columns, settings: ImportSettings) -> Iterable[tuple[int, dict[str, Any]]]:
    if file.suffix not in TABLE_SUFFIXES:
        raise InputError(f"{file.name} is not a table that can be read. Save it as one of {', '.join(TABLE_SUFFIXES)}.")
    if file.suffix == ".parquet":
        try:
            return enumerate(pq.read_table(pa.BufferReader(file.read())).to_pylist(), 1)
        except pa.ArrowException as error:
            raise InputError(f"{file.name} is not a whole Parquet file: {error}") from error
    if file.suffix == ".xlsx":
        return _under_header(file, _sheet_rows(file, columns, settings.sheet), columns)
    text = file.read_text(settings.encoding).removeprefix("\ufeff")
    if "json" in file.suffix:
        return _json_rows(file, text)
    return _under_header(file, _delimited_rows(file, text, columns), columns)


def plain_name(name: Any) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def _require(file: File, columns: Columns, header: Sequence[Any]) -> None:
    for name in columns.required:
        if name not in columns.match(header):
            seen = ", ".join(str(cell)[:40] for cell in header[:30] if not is_blank(cell))
            mapping = f", or pass --set imports.columns.{name}=NAME" if columns.mappable else ""
            wanted = columns.names[name][0]
            raise InputError(f"{file.name} has no column {wanted!r}; it has: {seen}. Rename one{mapping}.")


def _best_header(rows: NumberedRows, columns: Columns) -> tuple[int, Sequence[Any]]:
    return max(islice(rows, MAX_TITLE_ROWS), key=lambda row: columns.score(row[1]), default=(0, ()))


def _under_header(file: File, rows: NumberedRows, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
    filled = [(number, cells) for number, cells in rows if not all(map(is_blank, cells))]
    header_number, header = _best_header(filled, columns)
    if not filled:
        return
    _require(file, columns, header)
    names = [f"column {n}" if is_blank(cell) else str(cell).strip() for n, cell in enumerate(header, 1)]
    plain, wanted = list(map(plain_name, names)), set(map(plain_name, columns.match(names).values()))
    if twice := [name for name in names if plain_name(name) in wanted and plain.count(plain_name(name)) > 1]:
        raise InputError(f"{file.name} has two columns named {twice[0]!r}. Rename one.")
    names = [f"{name} {n}" if name in names[: n - 1] else name for n, name in enumerate(names, 1)]
    for number, cells in filled:
        if number <= header_number or list(cells) == list(header):
            continue
        if not all(map(is_blank, cells[len(names) :])):
            raise InputError(
                f"{file.name}, row {number} has more cells than the header. Put quotes round text that holds the "
                "delimiter, or name the extra column."
            )
        pairs = zip(names, header, cells, strict=False)
        yield number, {name: cell for name, heading, cell in pairs if not (is_blank(heading) and is_blank(cell))}


def _split(text: str, delimiter: str, **dialect: Any) -> Any:
    csv.field_size_limit(2**30)
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)


def delimiter_of(file: File, text: str, columns: Columns) -> str:
    usual = "\t" if file.suffix in (".tsv", ".txt") else ","
    return max(usual + DELIMITERS, key=lambda d: columns.score(_best_header(enumerate(_split(text, d)), columns)[1]))


def _delimited_rows(file: File, text: str, columns: Columns) -> NumberedRows:
    delimiter = delimiter_of(file, text, columns)
    split = partial(_split, text, delimiter)
    if not columns.quoted:
        return enumerate(split(quoting=csv.QUOTE_NONE), 1)
    # A typed file may have a space after each delimiter. In any other, a cell's leading space is its own.
    headings = _best_header(enumerate(split()), columns)[1][1:]
    is_padded = all(name.startswith(" ") for name in headings) or re.search(f'{re.escape(delimiter)} +"[^"]', text)
    rows: list[Sequence[str]] = []
    try:
        rows.extend(split(strict=True, skipinitialspace=bool(is_padded) and delimiter != "\t"))
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(f"{file.name}, row {len(rows) + 1} has a stray or unclosed quote ({error}).") from error
        # Tab-separated files are as often written with no quoting at all.
        rows = list(split(quoting=csv.QUOTE_NONE))
    return enumerate(rows, 1)


def _sheet_rows(file: File, columns: Columns, sheet_name: str | None) -> NumberedRows:
    import openpyxl

    data = file.read()
    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError(f"{file.name} is not an XLSX workbook, or has a password: {error}") from error
    sheets = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs write a wrong size.
        sheets[sheet.title] = [(n, list(map(_as_shown, row))) for n, row in enumerate(sheet.iter_rows(), 1)]
    fitting = [name for name, rows in sheets.items() if columns.score(_best_header(rows, columns)[1])[0]]
    if (sheet_name and sheet_name not in sheets) or (not sheet_name and len(fitting) > 1):
        raise InputError(f"{file.name} has the sheets {', '.join(sheets)}. Choose with --set imports.sheet=NAME.")
    return sheets[sheet_name or next(iter(fitting or sheets))]


def _as_shown(cell: Any) -> Any:
    """A spreadsheet stores 85% as 0.85, and an error such as #N/A as text."""
    if cell.data_type == "e":
        return None
    is_percentage = type(cell.value) in (int, float) and "%" in cell.number_format
    return Percentage(f"{cell.value * 100:.12g}%") if is_percentage else cell.value


def _json_rows(file: File, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """A list of objects, an object that wraps one such list, or objects one after another as in JSON Lines."""
    decoder, values, start = json.JSONDecoder(strict=False), [], 0
    next_value = re.compile(r"\S")
    try:
        while found := next_value.search(text, start):
            value, start = decoder.raw_decode(text, found.start())
            values.append(well_formed(value))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON: {error}") from error
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    elif len(values) == 1 and isinstance(values[0], dict) and file.suffix == ".json":
        lists = [item for item in values[0].values() if isinstance(item, list) and item and isinstance(item[0], dict)]
        values = lists[0] if len(lists) == 1 else values
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict):
            raise InputError(f"{file.name}, row {number} is not a JSON object.")
        yield number, value
