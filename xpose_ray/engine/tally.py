"""How the units of a build ended."""

import json
import sqlite3
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

# Per stage, the number of units for each status and reason.
Tally = dict[str, Counter[tuple[str, str | None]]]


class Ending(NamedTuple):
    status: str
    reason: str | None = None
    retryable: bool = False
    is_earlier: bool = False
    """Whether an earlier run did the unit."""

    @classmethod
    def of(cls, outcome: Row, run_id: str) -> "Ending":
        """An earlier run's failure is still a failure."""
        is_earlier = outcome["run_id"] != run_id
        if is_earlier and outcome["status"] != "failed":
            return cls("reused", is_earlier=True)
        return cls(outcome["status"], outcome["reason"], outcome.get("retryable", False), is_earlier)


# For a unit that the spending cap left without an outcome, and for one that another worker has reported.
HELD_BACK, COUNTED = Ending("held_back"), Ending("counted")


class KeySet:
    """Lets each unit be counted once. It is on this machine's disk, so that memory does not grow with the data."""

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


@dataclass
class Summary:
    done: Counter[tuple[str, Ending]] = field(default_factory=Counter)
    """By stage and ending, the units of this run."""
    found: Counter[tuple[str, Ending]] = field(default_factory=Counter)
    """Those that it found done, or held back."""

    @property
    def held_back(self) -> int:
        return sum(units for (_, ending), units in self.found.items() if ending == HELD_BACK)

    @property
    def has_retries(self) -> bool:
        """Whether a unit ended in a failure that the next build will try again."""
        return any(ending.status == "failed" and ending.retryable for _, ending in self.done)

    @property
    def tally(self) -> Tally:
        counts: Tally = defaultdict(Counter)
        for (stage, ending), units in (self.done + self.found).items():
            if ending != HELD_BACK:
                counts[stage][ending.status, ending.reason] += units
        return counts


def tally(workspace: Workspace, run_id: str | None = None) -> Tally:
    """How the current units ended. Given a run, what it took over from earlier ones counts as `reused`."""
    rows = workspace.query("SELECT stage, status, reason, run_id, count(*) AS units FROM outcomes GROUP BY ALL")
    counts: Tally = {stage: Counter() for stage in workspace.manifest.plan_digests}
    for row in rows.to_pylist():
        if row["stage"] in counts:
            counts[row["stage"]][Ending.of(row, run_id or row["run_id"])[:2]] += row["units"]
    return counts
