"""A unit of work, and how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from xpose_ray.errors import ItemError

Row = dict[str, Any]
Status = Literal["ok", "empty", "skipped", "failed"]

IMPORT_STAGE = "import"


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


# For a unit that its stage has published itself, or that is to stay without an outcome.
NOTHING_TO_PUBLISH = Outcome.skipped("nothing_to_publish")


@dataclass(frozen=True, slots=True)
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

    def __reduce__(self) -> tuple[Any, ...]:
        """Several times as fast as a frozen dataclass's own, and every unit is pickled."""
        return Unit, (self.key, self.recipe, self.item_id, self.task, self.fingerprint)
