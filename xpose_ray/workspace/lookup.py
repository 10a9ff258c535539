"""Finds a table's stored rows by the values of one column: by reading it through, or with an index."""

import json
import struct
import tempfile
import weakref
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from xpose_ray.workspace import parts
from xpose_ray.workspace.scratch import scratch_database
from xpose_ray.workspace.store import Store

BLOCK_ROWS = 256
ROWS_AT_ONCE = 16_384
_BLOCK_SIZES = struct.Struct("qq")
_CODEC = pa.Codec("lz4_raw")


class Scan:
    """Each look-up reads the whole table, which is the least work when there are few of them."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def refresh(self) -> None:
        """Makes it see the parts that were published since it last looked."""

    def rows(self, table: str, schema: pa.Schema, column: str, values: pa.Array) -> pa.Table:
        return parts.dataset(self._store, table).to_table(schema.names, filter=pc.field(column).isin(values))

    def locate(self, table: str, schema: pa.Schema, wanted: pa.Table) -> dict[str, parts.Address]:
        """Where the rows with these `commit_id` and `position` lie, by their `id`, until the next compaction."""
        return parts.locate(self._store, table, wanted)


class Index(Scan):
    """Copies each part once to this machine's disk, after which a look-up costs only as much as it finds.

    It lists a table when first asked about it, and sees later parts only after `refresh`.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._copies: dict[tuple[str, ...], _Copy] = {}
        self._fresh: set[_Copy] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self._store,)

    def refresh(self) -> None:
        self._fresh.clear()

    def rows(self, table: str, schema: pa.Schema, column: str, values: pa.Array) -> pa.Table:
        return self._copy(table, schema).rows(column, values)

    def locate(self, table: str, schema: pa.Schema, wanted: pa.Table) -> dict[str, parts.Address]:
        commits = self._copy(table, schema).commits(wanted["commit_id"].unique().to_pylist())
        addresses = {}
        for row in wanted.to_pylist():
            part, first_row, group_rows = commits[row["commit_id"]]
            addresses[row["id"]] = parts.Address(part, *divmod(first_row + row["position"], group_rows))
        return addresses

    def _copy(self, table: str, schema: pa.Schema) -> "_Copy":
        name = (table, *schema.names)
        copy = self._copies[name] = self._copies.get(name) or _Copy(schema)
        if copy not in self._fresh:
            copy.catch_up(self._store.filesystem, parts.list_parts(self._store, table))
            self._fresh.add(copy)
        return copy


class _Copy:
    """A table's rows in small compressed blocks, and for each column asked about, the blocks that hold each value."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the copy
        weakref.finalize(self, self._file.close)
        self._end = 0
        self._indexed_up_to: dict[str, int] = {}
        self._parts: set[str] = set()
        self._database = scratch_database(self)
        self._database.execute("CREATE TABLE commits (id PRIMARY KEY, part, first_row, group_rows) WITHOUT ROWID")

    def catch_up(self, filesystem: fs.FileSystem, live: Collection[fs.FileInfo]) -> None:
        for part in live:
            if part.base_name not in self._parts:
                with parts.open_part(filesystem, part.path, pre_buffer=False) as file:
                    self._add(part.base_name, file)
                self._parts.add(part.base_name)

    def _add(self, name: str, file: pq.ParquetFile) -> None:
        """A merged part repeats commits that are here already. A read that breaks off leaves nothing behind."""
        first_rows: dict[str, int] = {}
        columns, seen = [column for column in self._schema.names if column in file.schema_arrow.names], 0
        self._file.seek(self._end)
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=columns):
            commits = pc.run_end_encode(batch["commit_id"])
            for commit, start in zip(commits.values.to_pylist(), [0, *commits.run_ends.to_pylist()], strict=False):
                first_rows.setdefault(commit, seen + start)
            seen += len(batch)
            known = pa.array(list(self.commits(commits.values.to_pylist())), pa.string())
            self._write(batch.filter(pc.invert(pc.is_in(batch["commit_id"], known))))
        self._end = self._file.tell()
        places = [(commit, name, row, file.metadata.row_group(0).num_rows) for commit, row in first_rows.items()]
        self._database.executemany("REPLACE INTO commits VALUES (?, ?, ?, ?)", places)

    def _write(self, batch: pa.RecordBatch) -> None:
        # An older release's part can lack a column.
        columns = [batch[f.name] if f.name in batch.schema.names else pa.nulls(len(batch)) for f in self._schema]
        batch = pa.record_batch(columns, schema=self._schema)
        for start in range(0, len(batch), BLOCK_ROWS):
            block = batch.slice(start, BLOCK_ROWS).serialize()
            packed = _CODEC.compress(block, asbytes=True)
            self._file.write(_BLOCK_SIZES.pack(len(packed), len(block)) + packed)

    def _read(self, offset: int) -> pa.RecordBatch:
        self._file.seek(offset)
        packed_size, size = _BLOCK_SIZES.unpack(self._file.read(_BLOCK_SIZES.size))
        return pa.ipc.read_record_batch(_CODEC.decompress(self._file.read(packed_size), size), self._schema)

    def commits(self, ids: list[str]) -> dict[str, tuple[str, int, int]]:
        """Each one's part, its first row there, and the size of the part's row groups."""
        found = self._database.execute(f"SELECT * FROM commits WHERE id {_AMONG}", [json.dumps(ids)])
        return {row[0]: row[1:] for row in found}

    def rows(self, column: str, values: pa.Array) -> pa.Table:
        found = [self._schema.empty_table()]
        if self._end:
            self._index(column)
            query = f"SELECT DISTINCT block FROM by_{column} WHERE hash {_AMONG} ORDER BY block"
            offsets = self._database.execute(query, [json.dumps(_hashes(values))]).fetchall()
            for start in range(0, len(offsets), step := ROWS_AT_ONCE // BLOCK_ROWS):
                blocks = pa.concat_batches([self._read(offset) for (offset,) in offsets[start : start + step]])
                found.append(pa.table(blocks.filter(pc.is_in(blocks[column], values))))
        return pa.concat_tables(found)

    def _index(self, column: str) -> None:
        table = f"by_{column}"
        self._database.execute(
            f"CREATE TABLE IF NOT EXISTS {table} (hash, block, PRIMARY KEY (hash, block)) WITHOUT ROWID"
        )
        self._database.execute("BEGIN")
        self._database.executemany(f"INSERT INTO {table} SELECT value, ? FROM json_each(?)", self._new_blocks(column))
        self._database.execute("COMMIT")

    def _new_blocks(self, column: str) -> Iterator[tuple[int, str]]:
        while (offset := self._indexed_up_to.get(column, 0)) < self._end:
            values = self._read(offset)[column]
            self._indexed_up_to[column] = self._file.tell()
            yield offset, json.dumps(_hashes(values))


_AMONG = "IN (SELECT value FROM json_each(?))"


def _hashes(values: pa.Array) -> list[int]:
    """Python's own hash will do, since a copy ends with its process. A collision only costs a block."""
    return list(set(map(hash, values.drop_null().to_numpy(zero_copy_only=False))))
