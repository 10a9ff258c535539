"""Collections on this machine's disk, for what would otherwise make the driver's memory grow with the data."""

import json
import pickle
import sqlite3
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from xpose_ray.common.collector import collector_paused
from xpose_ray.workspace.temporary import TemporaryFolder

T = TypeVar("T")


def scratch_database(owner: object) -> sqlite3.Connection:
    """An empty name is SQLite's own temporary file, which even a kill leaves no trace of."""
    database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA journal_mode = OFF")
    database.execute("PRAGMA cache_size = -4000")
    weakref.finalize(owner, database.close)
    return database


class KeySet:
    def __init__(self) -> None:
        self._database = scratch_database(self)
        self._database.execute("CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, keys: Iterable[str]) -> set[str]:
        """Returns those that are new."""
        insert = "INSERT OR IGNORE INTO keys SELECT value FROM json_each(?) RETURNING key"
        return {key for (key,) in self._database.execute(insert, [json.dumps(sorted(keys))])}


class Spool(Sequence[T]):
    """A list that only grows. While it lives, a pickled copy can read it from any process of this machine."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._folder = TemporaryFolder("spool")
        self._path = self._folder.path / "items"
        self._file = self._path.open("wb")
        weakref.finalize(self, self._file.close)
        self._offsets = array("q", [0])
        self.extend(items)

    def __getstate__(self) -> dict[str, Any]:
        return {"_path": self._path, "_offsets": self._offsets}

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            pickle.dump(item, self._file)
            self._offsets.append(self._file.tell())
        self._file.flush()

    def pickled(self, number: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(self._offsets[number])
            return file.read(self._offsets[number + 1] - self._offsets[number])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: Any) -> Any:
        numbers = range(len(self))[number]
        if isinstance(numbers, range):
            return [self[each] for each in numbers]
        with collector_paused():
            return pickle.loads(self.pickled(numbers))


class Ids:
    """Ids in their order."""

    def __init__(self, chunks: Iterable[Sequence[str]]) -> None:
        self._chunks: Spool[Sequence[str]] = Spool()
        self._count = 0
        for chunk in chunks:
            self._chunks.extend([chunk])
            self._count += len(chunk)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return (each for chunk in self._chunks for each in chunk)
