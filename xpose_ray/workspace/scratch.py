"""Collections on this machine's disk, for what would otherwise make a process's memory grow with the data."""

import json
import sqlite3
import weakref
from collections.abc import Iterable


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
