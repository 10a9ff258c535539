"""A unit of work, and how it ended."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from xpose_ray.errors import ItemError

Row = dict[str, Any]
Status = Literal["ok", "empty", "skipped", "failed"]

IMPORT_STAGE = "import"


def imported(versions: Iterable[Row]) -> list[Row]:
    """Of what `Workspace.versions` gives, the rows that imports brought and have not replaced."""
    return [row for row in versions if row["is_latest"] and row["outcome"]["stage"] == IMPORT_STAGE]


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    reason: str | None = None
    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    """The rows that the unit made, by table."""
    errors: Sequence[ItemError] = ()
    """What goes into `failures`. An `ok` unit can have some: a post with one broken image."""

    @classmethod
    def ok(cls, **rows: Sequence[Row]) -> "Outcome":
        return cls("ok", rows=rows)

    @classmethod
    def empty(cls, reason: str, **rows: Sequence[Row]) -> "Outcome":
        return cls("empty", reason, rows)

    @classmethod
    def skipped(cls, reason: str) -> "Outcome":
        return cls("skipped", reason)

    @classmethod
    def failed(cls, error: ItemError, **rows: Sequence[Row]) -> "Outcome":
        return cls("failed", error.reason, rows, [error])

    @property
    def retryable(self) -> bool:
        return any(error.retryable for error in self.errors)


@dataclass(frozen=True, slots=True, eq=False)
class Unit:
    key: str
    """For derived work, a digest of the recipe and the inputs; for an import, of the item's identity."""
    recipe: str
    item_id: str
    """What a person would call it: a post's id, a URL."""
    task: Any = None
    """What the stage needs to do the work, or its `Outcome` when that is known beforehand."""
    fingerprint: str | None = None
    """For an import, a digest of the item's content, by which a change is noticed."""
    failed_before: bool = False
    """Whether this is another try at what an earlier run failed to do."""
