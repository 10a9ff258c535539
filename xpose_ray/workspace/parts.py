"""The immutable Parquet files that make up a table: writing, listing, reading and merging."""

import json
import re
import uuid
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from xpose_ray.errors import SetupError
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.store import Store

T = TypeVar("T")
R = TypeVar("R")

MERGED_PREFIX = "merged-"
MERGE_FROM_PARTS = 8
# Only parts of like size are merged, so that a row is rewritten a few times however large its table grows.
SIZE_CLASSES = (2**18, 2**21, 2**24)
MERGE_UP_TO_BYTES = 2**26
# A row group is the least that a look-up can read.
ROW_GROUP_ROWS = {"pages": 128}
DEFAULT_ROW_GROUP_ROWS = 2048
REQUESTS_AT_ONCE = 16
KEEP_UP_TO_BYTES = 64 * 2**10
KEPT_PARTS = 1024
# Every listing asks about each merged part in turn, so a bound below their number would miss every time.
KEPT_FOOTERS = 2**17


class Part(NamedTuple):
    table: str
    name: str
    size: int

    def __str__(self) -> str:
        return f"{self.table}/{self.name}"

    @property
    def is_merged(self) -> bool:
        return self.name.startswith(MERGED_PREFIX)


@dataclass(frozen=True)
class File:
    """A part never changes, so what was read from it can be kept under this key."""

    path: str
    size: int
    filesystem: fs.FileSystem = field(compare=False)

    @classmethod
    def of(cls, store: Store, part: Part) -> "File":
        return cls(store.path(str(part)), part.size, store.filesystem)

    @property
    def is_kept(self) -> bool:
        """On an object store, reading a part where it lies takes three requests, so a small one is fetched whole."""
        return self.size <= KEEP_UP_TO_BYTES and not isinstance(self.filesystem, fs.LocalFileSystem)

    def open(self, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
        if self.is_kept:
            return pq.ParquetFile(_content(self), metadata=footer)
        return pq.ParquetFile(self.path, filesystem=self.filesystem, metadata=footer)


def has_vanished(error: BaseException) -> bool:
    return isinstance(error, FileNotFoundError) or bool(
        re.search("No such file|does not exist'|NO_SUCH_KEY|RESOURCE_NOT_FOUND", str(error))
    )


# A reader holds no lease, so a writer can merge a part away between its listing and its reading.
retry_if_compacted = retry(
    retry=retry_if_exception(has_vanished), stop=stop_after_attempt(8), wait=wait_exponential(0.02), reraise=True
)


def each_at_once(store: Store, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """An object store's requests overlap. On a disk, threads would cost more than they save."""
    if len(items) < 2 or isinstance(store.filesystem, fs.LocalFileSystem):
        return list(map(function, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))


def row_group_rows(table: str) -> int:
    return ROW_GROUP_ROWS.get(table, DEFAULT_ROW_GROUP_ROWS)


def write_part(store: Store, table: str, name: str, rows: pa.Table) -> Part:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", row_group_size=row_group_rows(table), write_page_checksum=True)
    data = sink.getvalue()
    store.write(str(part := Part(table, f"{name}.parquet", len(data))), data)
    return part


def read_row_groups(file: File, groups: Sequence[int], schema: pa.Schema) -> pa.Table:
    with file.open(footer(file)) as opened:
        rows = opened.read_row_groups(groups, schema.names, use_threads=False)
    # An older release's part can lack a column.
    present = set(rows.column_names)
    return pa.table([rows[f.name] if f.name in present else pa.nulls(len(rows)) for f in schema], schema=schema)


@lru_cache(KEPT_PARTS // 4)
def footer(file: File) -> pq.FileMetaData:
    with file.open() as opened:
        if holds_objects(opened.schema_arrow):
            raise SetupError(f"{file.path} has a column of Python objects, which no part has and which could run code.")
        return opened.metadata


def holds_objects(fields: Iterable[pa.Field]) -> bool:
    """Whether any has a type that Python code defines. Ray's unpickles each value that is read."""
    for kind in (each.type for each in fields):
        while isinstance(kind, pa.DictionaryType):
            kind = kind.value_type
        if isinstance(kind, pa.ExtensionType) or holds_objects(map(kind.field, range(kind.num_fields))):
            return True
    return False


@waits_for_store
def list_parts(store: Store, table: str) -> list[Part]:
    """The parts that hold the table's rows, each row once."""
    return _live_and_replaced(store, table)[0]


@waits_for_store
def dataset(store: Store, table: str, schema: pa.Schema) -> ds.Dataset:
    """All of a table's stored rows."""
    files, parquet = [File.of(store, part) for part in list_parts(store, table)], ds.ParquetFileFormat()
    small = [file for file in files if file.is_kept][: KEPT_PARTS // 2]
    kept = dict(zip(small, each_at_once(store, _content, small), strict=True))
    fragments = [
        parquet.make_fragment(kept[file])
        if file in kept
        else parquet.make_fragment(file.path, store.filesystem, file_size=file.size)
        for file in files
    ]
    return ds.FileSystemDataset(fragments, schema, parquet)


@lru_cache(KEPT_PARTS)
def _content(file: File) -> pa.Buffer:
    with file.filesystem.open_input_stream(file.path) as stream:
        return stream.read_buffer()


@waits_for_store
def compact(store: Store, table: str, schema: pa.Schema) -> list[Part]:
    """Returns the parts that are left. A merged part names those it replaces, so a kill doubles no row."""
    live, replaced = _live_and_replaced(store, table)
    each_at_once(store, store.delete, list(map(str, replaced)))
    while group := _next_to_merge(live):
        merged = set(group)
        live = [part for part in live if part not in merged] + [_merge(store, table, schema, group)]
    return live


@waits_for_store
def drop_rows(store: Store, table: str, columns: set[str], condition: Callable[[pa.Schema], ds.Expression]) -> None:
    """Replaces each part that has rows which meet a condition on these columns. A kill harms no other row."""
    live, replaced = _live_and_replaced(store, table)
    each_at_once(store, store.delete, list(map(str, replaced)))

    def tested(part: Part) -> tuple[pa.Schema, int, int]:
        with File.of(store, part).open(footer(File.of(store, part))) as file:
            schema, rows = file.schema_arrow, file.read(sorted(columns & {*file.schema_arrow.names}), False)
        return schema, len(rows.filter(condition(schema))), len(rows)

    for part, (schema, gone, rows) in zip(live, each_at_once(store, tested, live), strict=True):
        if gone and gone == rows:
            store.delete(str(part))
        elif gone:
            _merge(store, table, schema, [part], ~condition(schema))


def _next_to_merge(parts: Sequence[Part]) -> list[Part]:
    for size_class in range(len(SIZE_CLASSES)):
        alike, size = [part for part in parts if bisect(SIZE_CLASSES, part.size) == size_class], 0
        if len(alike) >= MERGE_FROM_PARTS:
            return [part for part in sorted(alike) if (size := size + part.size) <= MERGE_UP_TO_BYTES]
    return []


def _merge(
    store: Store, table: str, schema: pa.Schema, group: Sequence[Part], kept: ds.Expression | None = None
) -> Part:
    """Holds the merged part compressed, and only a few row groups as rows."""
    sink, group_rows = pa.BufferOutputStream(), row_group_rows(table)
    schema = schema.with_metadata({"replaces": json.dumps([part.name for part in group])})
    with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
        waiting: list[pa.Table] = []
        for rows in _row_groups(store, group, schema):
            waiting.append(rows if kept is None else rows.filter(kept))
            if full := sum(map(len, waiting)) // group_rows * group_rows:
                rows = pa.concat_tables(waiting)
                writer.write_table(rows[:full], group_rows)
                waiting = [rows[full:]]
        if any(map(len, waiting)):
            writer.write_table(pa.concat_tables(waiting), group_rows)
    data = sink.getvalue()
    store.write(str(merged := Part(table, f"{MERGED_PREFIX}{uuid.uuid4().hex}.parquet", len(data))), data, durable=True)
    each_at_once(store, store.delete, list(map(str, group)))
    return merged


def _row_groups(store: Store, group: Sequence[Part], schema: pa.Schema) -> Iterator[pa.Table]:
    """Arrow's own scan reads on however far its reader lags, and would hold them all."""
    for start in range(0, len(group), REQUESTS_AT_ONCE):
        files = [File.of(store, part) for part in group[start : start + REQUESTS_AT_ONCE]]
        footers = zip(files, each_at_once(store, footer, files), strict=True)
        wanted = [(file, [number], schema) for file, own in footers for number in range(own.num_row_groups)]
        for first in range(0, len(wanted), REQUESTS_AT_ONCE):
            some = wanted[first : first + REQUESTS_AT_ONCE]
            yield from each_at_once(store, lambda each: read_row_groups(*each), some)


def _live_and_replaced(store: Store, table: str) -> tuple[list[Part], list[Part]]:
    parts = [Part(table, info.base_name, info.size) for info in store.list(table) if info.extension == "parquet"]
    merged = (File.of(store, part) for part in parts if part.is_merged)
    replaced = {name for file in merged for name in json.loads(_replaced_by(file))}
    return [part for part in parts if part.name not in replaced], [part for part in parts if part.name in replaced]


@lru_cache(KEPT_FOOTERS)
def _replaced_by(file: File) -> bytes:
    try:
        return bytes(pq.read_schema(file.path, filesystem=file.filesystem).metadata[b"replaces"])
    except pa.ArrowInvalid as error:
        raise SetupError(f"{file.path} is damaged; restore it from a copy. {error}") from error
