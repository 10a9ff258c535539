"""Finds a table's stored rows by the values of one column: by reading it through, or with an index."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from xpose_ray.workspace import parts
from xpose_ray.workspace.page_locator import PageLocator
from xpose_ray.workspace.scratch import scratch_database
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.units import Row

BLOCK_ROWS = 256
ROWS_AT_ONCE = 16_384
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Scan:
    """Each look-up reads the whole table, which is the least work when there are few of them."""

    def __init__(self, store: Store) -> None:
        self._store, self._locator = store, PageLocator(store)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self._store,)

    def note(self, tables: Sequence[str], part: str) -> None:
        """Says that each of these tables has a new part of this name."""

    def refresh(self) -> None:
        """Says that parts were merged, or were written and never noted."""

    def narrowed(self, schemas: Mapping[str, pa.Schema], about: Mapping[str, list[str]]) -> dict[str, pa.Table]:
        """Each table's rows about these values, with their outcomes. On a cluster, one query is then one call."""
        found = {}
        for table, schema in schemas.items():
            column = next((name for name in about if name in schema.names), "")
            values = pa.array(about.get(column, []), pa.string())
            found[table] = self.rows(table, schema, column, values) if len(values) else schema.empty_table()
        if "outcomes" in found and "key" not in about:
            chunks = [chunk for rows in found.values() if "key" in rows.schema.names for chunk in rows["key"].chunks]
            if len(keys := pa.chunked_array(chunks, pa.string()).unique()):
                found["outcomes"] = self.rows("outcomes", schemas["outcomes"], "key", keys)
        return found

    def rows(self, table: str, schema: pa.Schema, column: str, values: pa.Array) -> pa.Table:
        return parts.dataset(self._store, table, schema).to_table(filter=pc.field(column).isin(values))

    def locate(self, pages: Sequence[Row]) -> list[parts.Address]:
        return self._locator.locate(pages, lambda: self._listed("pages"))

    def _listed(self, table: str) -> list[str]:
        return [part.base_name for part in parts.list_parts(self._store, table)]


class Index(Scan):
    """Copies each part once to this machine's disk, after which a look-up costs only as much as it finds.

    It lists a table when first asked about it. After that it must be told of new parts, since a listing takes long.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._copies: dict[tuple[str, ...], _Copy] = {}
        # The parts that each reader of a table has yet to read.
        self._unread: defaultdict[str, dict[object, list[str]]] = defaultdict(dict)
        self._lock = threading.Lock()

    def note(self, tables: Sequence[str], part: str) -> None:
        with self._lock:
            for unread in (names for table in tables for names in self._unread[table].values()):
                unread.append(part)

    def refresh(self) -> None:
        with self._lock:
            self._unread.clear()

    def rows(self, table: str, schema: pa.Schema, column: str, values: pa.Array) -> pa.Table:
        with self._lock:
            name = (table, *schema.names)
            copy = self._copies[name] = self._copies.get(name) or _Copy(schema)
        with copy.lock, self._refreshing_on_error():
            for part in self._new_parts(table, copy):
                if part not in copy.parts:
                    path = self._store.path(f"{table}/{part}")
                    with parts.open_part(self._store.filesystem, path, pre_buffer=False) as file:
                        copy.add(file)
                    copy.parts.add(part)
            return copy.rows(column, values)

    def locate(self, pages: Sequence[Row]) -> list[parts.Address]:
        def new_parts() -> Iterator[str]:
            with self._refreshing_on_error():
                yield from self._new_parts("pages", self._locator)

        return self._locator.locate(pages, new_parts)

    def _new_parts(self, table: str, reader: object) -> list[str]:
        with self._lock:
            unread, self._unread[table][reader] = self._unread[table].get(reader), []
        return self._listed(table) if unread is None else unread

    @contextmanager
    def _refreshing_on_error(self) -> Iterator[None]:
        """The parts that were not reached are then found by the next try, even if they have been merged."""
        try:
            yield
        except BaseException:
            self.refresh()
            raise


class _Copy:
    """A table's rows in small blocks, and for each column asked about, the blocks that hold each value.

    It is SQLite because DuckDB either scans the whole column for each look-up or holds its index in memory.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self._blocks, self.lock = schema, 0, threading.Lock()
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
