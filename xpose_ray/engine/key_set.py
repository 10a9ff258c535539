"""A set on this machine's disk, for keys that would otherwise make a process's memory grow with the data."""

import json
import sqlite3
import weakref
from collections.abc import Iterable


class KeySet:
    def __init__(self) -> None:
        # An empty name is SQLite's own temporary file, which even a kill leaves no trace of.
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID")
        weakref.finalize(self, self._database.close)

    def add(self, keys: Iterable[str]) -> set[str]:
        """Returns those that are new."""
        insert = "INSERT OR IGNORE INTO keys SELECT value FROM json_each(?) RETURNING key"
        return {key for (key,) in self._database.execute(insert, [json.dumps(sorted(keys))])}
