"""The immutable Parquet files that make up a table: writing, listing, merging and looking up."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from xpose_ray.errors import SetupError
from xpose_ray.workspace.schemas import SCHEMAS
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.units import Row

MERGED_PREFIX = "merged-"
MERGE_FROM_PARTS = 8
MERGE_UP_TO_BYTES = 64 * 2**20
# Workers read single pages, and a row group is the least that can be read.
ROW_GROUP_ROWS = {"pages": 128}
DEFAULT_ROW_GROUP_ROWS = 32_768


class Address(NamedTuple):
    part: str
    row_group: int


def write_part(store: Store, table: str, name: str, rows: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", row_group_size=ROW_GROUP_ROWS.get(table, DEFAULT_ROW_GROUP_ROWS))
    store.write(f"{table}/{name}.parquet", sink.getvalue())


def list_parts(store: Store, table: str) -> list[fs.FileInfo]:
    """The parts that hold the table's rows, each row once."""
    return _live_and_replaced(store, table)[0]


def compact(store: Store, table: str) -> None:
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
        rows = pq.read_table([part.path for part in group], schema=SCHEMAS[table], filesystem=store.filesystem)
        names = [part.base_name for part in group]
        rows = rows.replace_schema_metadata({"replaces": json.dumps(names)})
        write_part(store, table, f"{MERGED_PREFIX}{uuid.uuid4().hex}", rows)
        for name in names:
            store.delete(f"{table}/{name}")


def locate(store: Store, table: str, column: str, values: Collection[str]) -> dict[str, Address]:
    """Where a row with each value lies, until the next compaction."""
    wanted = pa.array(list(values), pa.string())
    addresses = {}
    for part in list_parts(store, table):
        with pq.ParquetFile(part.path, filesystem=store.filesystem) as file:
            ids = file.read([column])[column]
            group_size = file.metadata.row_group(0).num_rows
        rows = pc.indices_nonzero(pc.is_in(ids, wanted))
        for row, value in zip(rows.to_pylist(), ids.take(rows).to_pylist(), strict=True):
            addresses[value] = Address(part.base_name, row // group_size)
    return addresses


def read_at(
    store: Store, table: str, column: str, addresses: Mapping[str, Address], columns: Iterable[str]
) -> dict[str, Row]:
    """The rows that `locate` found, by value."""
    groups_by_part = defaultdict(set)
    for address in addresses.values():
        groups_by_part[address.part].add(address.row_group)
    wanted, names = pa.array(list(addresses), pa.string()), [column, *columns]

    def read(part: str) -> list[Row]:
        with pq.ParquetFile(store.path(f"{table}/{part}"), filesystem=store.filesystem) as file:
            rows = file.read_row_groups(sorted(groups_by_part[part]), columns=names)
        return list(rows.filter(pc.is_in(rows[column], wanted)).to_pylist())

    with ThreadPoolExecutor(8) as threads:
        return {row[column]: row for rows in threads.map(read, groups_by_part) for row in rows}


def _live_and_replaced(store: Store, table: str) -> tuple[list[fs.FileInfo], list[fs.FileInfo]]:
    parts = [info for info in store.list(table) if info.extension == "parquet"]
    replaced: set[str] = set()
    for part in parts:
        if part.base_name.startswith(MERGED_PREFIX):
            try:
                metadata = pq.read_schema(part.path, filesystem=store.filesystem).metadata
            except pa.ArrowInvalid as error:
                raise SetupError(f"{part.path} is damaged; restore it from a copy. {error}") from error
            replaced.update(json.loads(metadata[b"replaces"]))
    return [p for p in parts if p.base_name not in replaced], [p for p in parts if p.base_name in replaced]
