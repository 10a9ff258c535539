"""Says which row groups of which parts hold an id. It holds hashes and never rows, and readers open the parts.

An *entry* is one number: an id's hash in the high bits, and a row group in the low ones. A part's entries are sorted.
Those of a large part are stored under `index/`, so that no run reads a whole table to learn what is done.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from xpose_ray.workspace import parts
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.parts import File, Part
from xpose_ray.workspace.schemas import Table
from xpose_ray.workspace.store import Store, write_whole
from xpose_ray.workspace.temporary import TemporaryFolder

FOLDER = "index/rows"
STORED_FROM_BYTES = 2**15
# Shorter lists of entries are searched as one, since a running build has thousands of them.
POOLED_UP_TO = 2**14
_ENTRY, _ROW_GROUP = np.dtype("<u8"), np.uint64(2**16 - 1)

# The row groups to read.
Places = dict[Part, list[int]]
Entries = Mapping[Part, np.ndarray]


def hashes_of(ids: Iterable[str]) -> np.ndarray:
    digests = [blake2b(each.encode(errors="replace"), digest_size=8).digest() for each in ids]
    return np.frombuffer(b"".join(digests), _ENTRY) & ~_ROW_GROUP


def flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.list_flatten(column) if pa.types.is_list(column.type) else column


def entries_of(row_groups: Iterable[pa.Table], columns: Sequence[str]) -> np.ndarray:
    entries = [np.zeros(0, _ENTRY)]
    for number, rows in enumerate(row_groups):
        ids = {each for name in columns for each in flat(rows[name]).to_pylist() if each}
        entries.append(hashes_of(ids) | np.uint64(number))
    return np.sort(np.concatenate(entries))


class _Run(NamedTuple):
    entries: np.ndarray
    owners: np.ndarray
    """For each entry, its place in `parts`."""
    parts: list[Part]

    def joined(self, other: "_Run") -> "_Run":
        order = np.argsort(entries := np.concatenate([self.entries, other.entries]), kind="stable")
        owners = np.concatenate([self.owners, other.owners + len(self.parts)])
        return _Run(entries[order], owners[order], self.parts + other.parts)

    def ranges(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.entries.searchsorted(hashes), self.entries.searchsorted(hashes | _ROW_GROUP, "right")


class RowIndex:
    """It lists a table when first asked about it. After that it must be told of new parts, since listing takes long."""

    def __init__(self, store: Store, tables: Mapping[str, Table]) -> None:
        self._store, self._tables, self._lock = store, tables, threading.RLock()
        self._entries: defaultdict[str, dict[Part, np.ndarray]] = defaultdict(dict)
        self._runs: dict[str, list[_Run]] = {}

    def add(self, commit: Entries) -> None:
        """A commit's parts appear together, so that no outcome is seen before its rows."""
        with self._lock:
            for part, entries in commit.items():
                if part.table in self._runs and part not in self._entries[part.table]:
                    self._add(part, entries)

    def refresh(self) -> None:
        """Says that parts were merged, or were written and never added."""
        with self._lock:
            self._runs.clear()

    def holds(self, table: str, hashes: np.ndarray) -> np.ndarray:
        with self._lock:
            found = np.zeros(len(hashes), bool)
            for run in self._runs_of(table):
                found |= np.less(*run.ranges(hashes))
            return found

    def locate(self, wanted: Mapping[str, np.ndarray]) -> Places:
        """Takes hashes by table. Tables are listed in that order, so put `outcomes` first."""
        groups = defaultdict(set)
        with self._lock:
            for table, hashes in wanted.items():
                for run in self._runs_of(table):
                    starts, ends = run.ranges(hashes)
                    if total := (counts := ends - starts).sum():
                        found = np.arange(total) + np.repeat(ends - counts.cumsum(), counts)
                        numbers = (run.entries[found] & _ROW_GROUP).tolist()
                        for owner, number in set(zip(run.owners[found].tolist(), numbers, strict=True)):
                            groups[run.parts[owner]].add(number)
        return {part: sorted(numbers) for part, numbers in sorted(groups.items())}

    def _runs_of(self, table: str) -> list[_Run]:
        if table not in self._runs:
            self._read(table)
        return self._runs[table]

    @parts.retry_if_compacted
    def _read(self, table: str) -> None:
        listed, known = self._listed(table), self._entries[table]
        new = [part for part in listed if part not in known]
        read = parts.each_at_once(self._store, lambda part: _entries(self._store, self._tables[table], part), new)
        known |= zip(new, read, strict=True)
        self._runs[table], self._entries[table] = [], {}
        for part in listed:
            self._add(part, known[part])

    def _listed(self, table: str) -> list[Part]:
        """A listing that overlaps a merge can miss both the merged part and those it replaces. The next one cannot."""
        before = None
        while True:
            listed = parts.list_parts(self._store, table)
            if (merged := [part for part in listed if part.is_merged]) == before:
                return listed
            before = merged

    def _add(self, part: Part, entries: np.ndarray) -> None:
        self._entries[part.table][part] = entries
        runs, run = self._runs[part.table], _Run(entries, np.broadcast_to(np.int32(0), len(entries)), [part])
        if len(entries) > POOLED_UP_TO:
            runs.insert(0, run)
            return
        while runs and len(runs[-1].entries) <= min(2 * len(run.entries) + 1024, 64 * POOLED_UP_TO):
            run = runs.pop().joined(run)
        runs.append(run)


def store_entries(store: Store, tables: Mapping[str, Table], live: Iterable[Part]) -> None:
    """Makes the folder hold the entries of just these parts. It needs the workspace's lease."""
    wanted = {_file_name(tables[part.table], part): part for part in live if part.size >= STORED_FROM_BYTES}
    stored = {f"{FOLDER}/{info.base_name}" for info in store.list(FOLDER)}
    for name in wanted.keys() - stored:
        entries = _computed.__wrapped__(File.of(store, wanted[name]), tables[wanted[name].table].id_columns)
        store.write(name, np.concatenate([np.array([len(entries)], _ENTRY), entries]).tobytes(), durable=True)
    parts.each_at_once(store, store.delete, sorted(stored - wanted.keys()))


def _file_name(table: Table, part: Part) -> str:
    return f"{FOLDER}/{part.table}-{digest(part, table.id_columns.names)}"


@waits_for_store
def _entries(store: Store, table: Table, part: Part) -> np.ndarray:
    if part.size >= STORED_FROM_BYTES:
        # A file that is missing or cut short only costs time.
        with suppress(FileNotFoundError, ValueError):
            return _stored(File(store.path(_file_name(table, part)), 0, store.filesystem))
    return _computed(File.of(store, part), table.id_columns)


@lru_cache(parts.KEPT_PARTS)
def _computed(file: File, columns: pa.Schema) -> np.ndarray:
    numbers = range(parts.footer(file).num_row_groups)
    return entries_of((parts.read_row_groups(file, [number], columns) for number in numbers), columns.names)


@lru_cache(parts.KEPT_PARTS)
def _stored(file: File) -> np.ndarray:
    """Mapped from this machine's disk, so that only the pages that a search touches take memory."""
    path = file.path
    if not isinstance(file.filesystem, fs.LocalFileSystem):
        with file.filesystem.open_input_stream(file.path) as stream:
            write_whole(fs.LocalFileSystem(), path := str(_downloads().path / digest(file.path)), stream.read_buffer())
    with pa.memory_map(path) as mapped:
        numbers = np.frombuffer(mapped.read_buffer(), _ENTRY)
    if numbers[:1].tolist() != [len(numbers) - 1]:
        raise ValueError(f"{file.path} is cut short")
    return numbers[1:]


@cache
def _downloads() -> TemporaryFolder:
    return TemporaryFolder("rows")
