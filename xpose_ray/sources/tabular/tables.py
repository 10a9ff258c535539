"""Reads a table of any supported format into records, finding its columns by name."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

import pyarrow as pa

from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.files import EncodedText, File, TooLarge
from xpose_ray.sources.limits import MAX_JSON_TABLE_MIB, MAX_TABLE_MIB
from xpose_ray.sources.tabular.cells import Fault, Record
from xpose_ray.sources.tabular.columns import MAX_TITLE_ROWS, Columns, Line, counting, is_blank, plain_name
from xpose_ray.sources.tabular.delimited import HEAD_CHARS, find_layout, read_lines
from xpose_ray.sources.tabular.json_rows import dig, read_json_rows
from xpose_ray.sources.tabular.parquet_rows import read_parquet
from xpose_ray.sources.tabular.table_size import TableSize
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import well_formed

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".js")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_WORKBOOK_SUFFIXES = (".xls", ".ods")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *JSON_SUFFIXES, ".parquet", *WORKBOOK_SUFFIXES, *OTHER_WORKBOOK_SUFFIXES)

T = TypeVar("T")
_NumberedRow = tuple[int, Row, Fault | None]


@dataclass(frozen=True)
class Layout:
    """How the file was saved, as far as its format says."""

    encoding: str | None = None
    delimiter: str = ","
    sheet: str | None = None
    header: Line | None = None
    types: pa.Schema | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    """What an export holds that is not read. It is counted as the rows are read."""

    @property
    def note(self) -> str:
        counts = "; ".join(f"{what}: {count:,}" for what, count in self.left_out.items())
        return f" Left out: {counts}." if counts else ""


@dataclass(frozen=True)
class Table:
    file: File
    records: list[Record]
    """Every row that is not blank."""
    names: list[str]
    found: dict[str, str]
    """The file's name for each wanted column that it has."""
    layout: Layout

    @property
    def summary(self) -> str:
        taken_as = {name: ours for ours, name in self.found.items()}
        read = ", ".join(ours if ours == name else f"{name} as {ours}" for name, ours in taken_as.items())
        summary, encoding = f"{self.file.name}: read {read}.", self.layout.encoding
        # A legacy encoding can only be guessed.
        if encoding and not encoding.lower().startswith(("utf", "ascii")):
            summary += f" Its encoding is taken as {encoding} (--set imports.encoding=NAME)."
        return summary + self.layout.note

    def whole(self) -> list[Record]:
        """For a table that is of no use without every row."""
        if fault := next((record.fault for record in self.records if record.fault), None):
            raise InputError(fault_text(fault))
        return self.records

    def each(self, read: Callable[[Record], T]) -> list[T | Fault]:
        """For each record, what `read` makes of it, or why it cannot."""

        def attempt(record: Record) -> T | Fault:
            try:
                return record.fault or read(record)
            except (InputError, ItemError) as fault:
                return fault

        return list(map(attempt, self.records))

    def kept(self, read: Callable[[Record], T], problems: Mapping[str, list[str]]) -> list[T]:
        """For an import: raises for the first row that cannot be read, and reports the rows that are left out."""
        kept = []
        for result in self.each(read):
            if isinstance(result, InputError):
                raise result
            if isinstance(result, ItemError):
                problems[result.reason].append(result.detail)
            else:
                kept.append(result)
        return kept


def fault_text(fault: Fault) -> str:
    return f"{fault.detail}." if isinstance(fault, ItemError) else str(fault)


def read_table(file: File, columns: Columns, settings: ImportSettings) -> Table:
    """Raises InputError for a fault of the whole file. A row's fault is in its record."""
    columns = columns.renamed(settings.columns)
    return _table(file, columns, *_read_rows(file, columns, settings))


def table_of(file: File, rows: Iterable[Row], columns: Columns, settings: ImportSettings) -> Table:
    """For rows that are in memory. `file` only names them in messages."""
    return _table(file, columns.renamed(settings.columns), Layout(), _numbered(map(well_formed, rows)))


def _table(file: File, columns: Columns, layout: Layout, numbered: Iterable[_NumberedRow]) -> Table:
    size, rows, seen = TableSize(file.name), list[_NumberedRow](), dict[str, Any]()
    # A column that was mapped to a dotted path, such as `data.body`, is taken from inside the row.
    paths = [] if layout.header else [names[0] for names in columns.names.values() if names and "." in names[0]]
    for number, row, fault in numbered:
        row.update({path: cell for path in paths if path not in row and (cell := dig(row, path)) is not None})
        size.add_row(row.values(), row)
        if fault or not all(map(is_blank, row.values())):
            rows.append((number, row, fault))
            if not row.keys() <= seen.keys():
                seen |= row
                size.require(columns=len(seen))
    if not (names := list(seen)):
        fault = rows[0][2] if rows else None
        raise InputError(fault_text(fault) if fault else f"{file.name} has no rows.{layout.note}")
    if layout.header:
        # No row need reach the header's last columns.
        headings = zip(column_names(layout.header), layout.header.cells, strict=True)
        names = list(dict.fromkeys([*(n for n, cell in headings if n in seen or not is_blank(cell)), *names]))
    columns.require(names, file.name)
    found, records = columns.match(names), []
    if "image" in found:
        size.require(images=sum(_most_images(row.get(found["image"])) for _, row, _ in rows))
    for number, row, fault in rows:
        fields = {ours: row[theirs] for ours, theirs in found.items() if not is_blank(row.get(theirs))}
        others = {name: cell for name, cell in row.items() if name not in found.values()}
        records.append(Record(f"{file.name}, row {number}", fields, others, row, number, fault))
    return Table(file, records, names, found, layout)


def _most_images(cell: Any) -> int:
    """Each image costs far more than its few characters in a cell."""
    if isinstance(cell, str) and not cell.startswith("data:"):
        return bool(cell) + sum(map(cell.count, ("|", ",", ";", "\n"))) + max(cell.count("://") - 1, 0)
    return len(cell) if isinstance(cell, list) else cell is not None


def _read_rows(file: File, columns: Columns, settings: ImportSettings) -> tuple[Layout, Iterable[_NumberedRow]]:
    if file.suffix not in TABLE_SUFFIXES:
        raise InputError(f"{file.name} is not a table that can be read. Save it as one of {', '.join(TABLE_SUFFIXES)}.")
    size, max_mib = TableSize(file.name), MAX_JSON_TABLE_MIB if file.suffix in JSON_SUFFIXES else MAX_TABLE_MIB
    try:
        data = file.read(max_mib)
    except TooLarge:
        raise size.refusal(f"is over {max_mib:,} MiB when unpacked") from None
    if file.suffix == ".parquet":
        types, rows = read_parquet(data, file.name)
        return Layout(types=types), _numbered(rows)
    if file.suffix in (*WORKBOOK_SUFFIXES, *OTHER_WORKBOOK_SUFFIXES):
        from xpose_ray.sources.tabular.sheets import SheetReader

        sheet, lines = SheetReader(file.name, columns, settings.sheet).read(data, file.suffix in WORKBOOK_SUFFIXES)
        header = columns.header_among(lines.values())
        # Every cell of a sheet is in some column, named or not.
        unnamed = [None] * (max((len(line.cells) for line in lines.values()), default=0) - len(header.cells))
        header = Line(header.number, [*header.cells, *unnamed])
        return Layout(sheet=sheet, header=header), _under(header, lines.values(), columns, file)
    text = EncodedText.of(data, settings.encoding, file.name)
    layout = Layout(text.encoding)
    if file.suffix in JSON_SUFFIXES:
        return layout, _numbered(read_json_rows(text.whole(), columns, file, layout.left_out))
    if file.suffix == ".txt" and (messages := columns.unpack_lines(text.open(), file)) is not None:
        return layout, _numbered(counting(messages, layout.left_out))
    delimiter, header = find_layout(text.open().read(HEAD_CHARS), columns, "," if file.suffix == ".csv" else "\t")
    head, rest = [], read_lines(text, delimiter, header, columns, file.name)
    for line in islice(rest, MAX_TITLE_ROWS + 1):
        size.add_row(line.cells)
        head.append(line)
    header = columns.header_among(head)
    saved_with = delimiter if len(header.cells) > 1 and file.suffix == ".csv" else ","
    return Layout(text.encoding, saved_with, header=header), _under(header, chain(head, rest), columns, file)


def _numbered(rows: Iterable[Row | Fault]) -> Iterator[_NumberedRow]:
    return ((number, row, None) if isinstance(row, dict) else (number, {}, row) for number, row in enumerate(rows, 1))


def column_names(header: Line) -> list[str]:
    names = [f"column {n}" if is_blank(cell) else str(cell).strip() for n, cell in enumerate(header.cells, 1)]
    first = {name: n for n, name in reversed(list(enumerate(names, 1)))}
    return [name if first[name] == n else f"{name} {n}" for n, name in enumerate(names, 1)]


def _under(header: Line, lines: Iterable[Line], columns: Columns, file: File) -> Iterator[_NumberedRow]:
    if not header.cells:
        return
    columns.require(header.cells, file.name)
    plain = list(map(plain_name, header.cells))
    if twice := [name for name in columns.match(header.cells).values() if plain.count(plain_name(name)) > 1]:
        raise InputError(f"{file.name} has two columns named {twice[0]!r}. Rename one.")
    names, headings = column_names(header), _filled(header)
    required = {columns.match(header.cells)[name] for name in columns.required}
    needed = {n for n, cell in headings.items() if str(cell) in required}
    for line in lines:
        # The second row of a header, into which its headings are merged.
        if line.number == header.number + 1 and needed and needed <= set(line.merged):
            continue
        # Files that were joined end to end repeat their header. In a single column, the first row is never one.
        is_repeated = _filled(line) == headings and (len(headings) > 1 or line.number > header.number + 1)
        if line.number <= header.number or is_repeated:
            continue
        fault, cells = line.fault, zip_longest(names, header.cells, line.cells[: len(names)])
        row = {name: cell for name, heading, cell in cells if not (is_blank(heading) and is_blank(cell))}
        if surplus := {f"column {n}": cell for n, cell in _filled(line).items() if n > len(names)}:
            fault = fault or InputError(
                f"{file.name}, row {line.number} has more cells than the header. Put quotes round text that holds the "
                "delimiter, or name the extra column."
            )
        yield line.number, row | surplus, fault


def _filled(line: Line) -> dict[int, Any]:
    return {n: c.lstrip("\ufeff") if isinstance(c, str) else c for n, c in enumerate(line.cells, 1) if not is_blank(c)}
