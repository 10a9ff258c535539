"""Finds a table's stored rows by the values of one column: by reading it through, or with an index."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from xpose_ray.workspace import parts
from xpose_ray.workspace.scratch import scratch_database
from xpose_ray.workspace.store import Store

BLOCK_ROWS = 256
ROWS_AT_ONCE = 16_384
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Scan:
    """Each look-up reads the whole table, which is the least work when there are few of them."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def refresh(self) -> None:
        """Makes it see the parts that were published since it last looked."""

    def rows(self, table: str, schema: pa.Schema, column: str, values: pa.Array) -> pa.Table:
        return parts.dataset(self._store, table, schema).to_table(filter=pc.field(column).isin(values))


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
        name = (table, *schema.names)
        copy = self._copies[name] = self._copies.get(name) or _Copy(schema)
        if copy not in self._fresh:
            for part in parts.list_parts(self._store, table):
                if part.path not in copy.parts:
                    with parts.open_part(self._store.filesystem, part.path, pre_buffer=False) as file:
                        copy.add(file)
                    copy.parts.add(part.path)
            self._fresh.add(copy)
        return copy.rows(column, values)


class _Copy:
    """A table's rows in small blocks, and for each column asked about, the blocks that hold each value.

    It is SQLite because DuckDB either scans the whole column for each look-up or holds its index in memory.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self._blocks = schema, 0
        self.parts: set[str] = set()
        self._commits: set[str] = set()
        self._indexed_up_to: dict[str, int] = {}
        self._database = scratch_database(self)
        self._database.execute("CREATE TABLE blocks (block INTEGER PRIMARY KEY, rows)")

    def add(self, file: pq.ParquetFile) -> None:
        """A merged part repeats commits that are here already. What a broken read wrote is overwritten later."""
        number, commits = self._blocks, set()
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=self._schema.names):
            commits |= set(batch["commit_id"].unique().to_pylist()) - self._commits
            batch = batch.filter(pc.is_in(batch["commit_id"], pa.array(commits, pa.string())))
            # An older release's part can lack a column.
            columns = [batch[f.name] if f.name in batch.schema.names else pa.nulls(len(batch)) for f in self._schema]
            for block in pa.table(columns, schema=self._schema).to_batches(BLOCK_ROWS):
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self._schema, options=_COMPRESSED) as writer:
                    writer.write_batch(block)
                self._database.execute("REPLACE INTO blocks VALUES (?, ?)", [number, sink.getvalue()])
                number += 1
        self._blocks, self._commits = number, self._commits | commits

    def rows(self, column: str, values: pa.Array) -> pa.Table:
        self._index(column)
        query = f"SELECT DISTINCT block FROM by_{column} WHERE hash IN (SELECT value FROM json_each(?)) ORDER BY block"
        numbers, found = self._database.execute(query, [_hashes(values)]), [self._schema.empty_table()]
        while some := numbers.fetchmany(ROWS_AT_ONCE // BLOCK_ROWS):
            blocks = pa.concat_batches([self._read(number) for (number,) in some])
            found.append(pa.table(blocks.filter(pc.is_in(blocks[column], values))))
        return pa.concat_tables(found)

    def _read(self, number: int) -> pa.RecordBatch:
        (data,) = self._database.execute("SELECT rows FROM blocks WHERE block = ?", [number]).fetchone()
        return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()

    def _index(self, column: str) -> None:
        run = self._database.execute
        run(f"CREATE TABLE IF NOT EXISTS by_{column} (hash, block, PRIMARY KEY (hash, block)) WITHOUT ROWID")
        run("BEGIN")
        for number in range(self._indexed_up_to.get(column, 0), self._blocks):
            run(
                f"INSERT INTO by_{column} SELECT value, ? FROM json_each(?)",
                [number, _hashes(self._read(number)[column])],
            )
        run("COMMIT")
        self._indexed_up_to[column] = self._blocks


def _hashes(values: pa.Array) -> str:
    """As JSON. Python's own hash will do, since a copy ends with its process. A collision only costs a block."""
    return json.dumps(list(set(map(hash, values.drop_null().to_numpy(zero_copy_only=False)))))
