"""The immutable Parquet files that make up a table: writing, listing, merging and looking up."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from xpose_ray.errors import SetupError
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.store import Store

MERGED_PREFIX = "merged-"
MERGE_FROM_PARTS = 8
MERGE_UP_TO_BYTES = 64 * 2**20
# Workers read single pages, and a row group is the least that can be read.
ROW_GROUP_ROWS = {"pages": 128}
DEFAULT_ROW_GROUP_ROWS = 8192
REQUESTS_AT_ONCE = 16
KEEP_UP_TO_BYTES = 64 * 2**10
KEPT_PARTS = 1024
# Every listing asks about each merged part in turn, so a bound below their number would miss every time.
KEPT_FOOTERS = 2**17


class Address(NamedTuple):
    part: str
    row_group: int
    row: int


@dataclass(frozen=True)
class _Part:
    """A part never changes, so what was read from it can be kept under this key."""

    path: str
    size: int
    filesystem: fs.FileSystem = field(compare=False)


def write_part(store: Store, table: str, name: str, rows: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", row_group_size=ROW_GROUP_ROWS.get(table, DEFAULT_ROW_GROUP_ROWS))
    store.write(f"{table}/{name}.parquet", sink.getvalue())


def open_part(filesystem: fs.FileSystem, path: str, **options: Any) -> pq.ParquetFile:
    """For reading a part by its own schema, rather than by the table's."""
    file = pq.ParquetFile(path, filesystem=filesystem, **options)
    if holds_objects(file.schema_arrow):
        file.close()
        raise SetupError(f"{path} has a column of Python objects, which no part has and which could run code.")
    return file


def holds_objects(fields: Iterable[pa.Field]) -> bool:
    """Whether any has a type that Python code defines. Ray's unpickles each value that is read."""
    for kind in (each.type for each in fields):
        while isinstance(kind, pa.DictionaryType):
            kind = kind.value_type
        if isinstance(kind, pa.ExtensionType) or holds_objects(map(kind.field, range(kind.num_fields))):
            return True
    return False


@waits_for_store
def list_parts(store: Store, table: str) -> list[fs.FileInfo]:
    """The parts that hold the table's rows, each row once."""
    return _live_and_replaced(store, table)[0]


@waits_for_store
def dataset(store: Store, table: str, schema: pa.Schema) -> ds.Dataset:
    """All of a table's stored rows. A query scans it many times, at three requests a part on an object store, so
    small parts from there are kept in memory.
    """
    parts = [_Part(info.path, info.size, store.filesystem) for info in list_parts(store, table)]
    is_remote = not isinstance(store.filesystem, fs.LocalFileSystem)
    small = [part for part in parts if is_remote and part.size <= KEEP_UP_TO_BYTES][: KEPT_PARTS // 2]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        kept = dict(zip(small, threads.map(_content, small), strict=True))
    parquet = ds.ParquetFileFormat()
    fragments = [
        parquet.make_fragment(kept[part])
        if part in kept
        else parquet.make_fragment(part.path, store.filesystem, file_size=part.size)
        for part in parts
    ]
    return ds.FileSystemDataset(fragments, schema, parquet)


@lru_cache(KEPT_PARTS)
def _content(part: _Part) -> pa.Buffer:
    with part.filesystem.open_input_stream(part.path) as stream:
        return stream.read_buffer()


@waits_for_store
def compact(store: Store, table: str, schema: pa.Schema) -> None:
    """Merges small parts. A merged part names those it replaces, so a kill at any point doubles no row."""
    live, replaced = _live_and_replaced(store, table)
    for part in replaced:
        store.delete(f"{table}/{part.base_name}")
    small = [part for part in live if part.size < MERGE_UP_TO_BYTES / 4]
    if len(small) < MERGE_FROM_PARTS:
        return
    groups: list[list[fs.FileInfo]] = [[]]
    size = 0
    for part in small:
        if size + part.size > MERGE_UP_TO_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += part.size
    for group in groups:
        _merge(store, table, schema, group)


def _merge(store: Store, table: str, schema: pa.Schema, group: Sequence[fs.FileInfo]) -> None:
    """Holds the merged part compressed, and only a few row groups as rows."""
    names, sink = [part.base_name for part in group], pa.BufferOutputStream()
    schema = schema.with_metadata({"replaces": json.dumps(names)})
    group_rows = ROW_GROUP_ROWS.get(table, DEFAULT_ROW_GROUP_ROWS)
    source = ds.dataset([part.path for part in group], schema=schema, format="parquet", filesystem=store.filesystem)
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        rows = schema.empty_table()
        for batch in source.to_batches(batch_size=4096, batch_readahead=1, fragment_readahead=REQUESTS_AT_ONCE):
            rows = pa.concat_tables([rows, pa.table(batch)])
            # An Address takes every row group but the last to be full.
            if full := len(rows) // group_rows * group_rows:
                writer.write_table(rows[:full], group_rows)
                rows = rows[full:]
        if len(rows):
            writer.write_table(rows, group_rows)
    store.write(f"{table}/{MERGED_PREFIX}{uuid.uuid4().hex}.parquet", sink.getvalue(), durable=True)
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        list(threads.map(store.delete, (f"{table}/{name}" for name in names)))


@waits_for_store
def read_at(store: Store, table: str, column: str, addresses: Sequence[Address]) -> list[Any]:
    """A column's value at each address."""
    groups_by_part = defaultdict(set)
    for address in addresses:
        groups_by_part[address.part].add(address.row_group)

    def read(part: str) -> dict[int, pa.ChunkedArray]:
        with open_part(store.filesystem, store.path(f"{table}/{part}")) as file:
            return {group: file.read_row_group(group, [column])[column] for group in groups_by_part[part]}

    with ThreadPoolExecutor(8) as threads:
        values = dict(zip(groups_by_part, threads.map(read, groups_by_part), strict=True))
    return [values[part][group][row].as_py() for part, group, row in addresses]


def _live_and_replaced(store: Store, table: str) -> tuple[list[fs.FileInfo], list[fs.FileInfo]]:
    parts = [info for info in store.list(table) if info.extension == "parquet"]
    replaced: set[str] = set()
    for part in parts:
        if part.base_name.startswith(MERGED_PREFIX):
            replaced.update(json.loads(_replaced_by(_Part(part.path, part.size, store.filesystem))))
    return [p for p in parts if p.base_name not in replaced], [p for p in parts if p.base_name in replaced]


@lru_cache(KEPT_FOOTERS)
def _replaced_by(part: _Part) -> bytes:
    try:
        return bytes(pq.read_schema(part.path, filesystem=part.filesystem).metadata[b"replaces"])
    except pa.ArrowInvalid as error:
        raise SetupError(f"{part.path} is damaged; restore it from a copy. {error}") from error
