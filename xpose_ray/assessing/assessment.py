"""What a model or a judge makes of a post, before that becomes a verdict."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from xpose_ray.errors import ItemError
from xpose_ray.workspace.model_files import short_id
from xpose_ray.workspace.units import Row


@dataclass(frozen=True)
class Assessor:
    name: str
    recipe: str
    classes: Sequence[str]
    misleading: Sequence[str]
    calibrated: bool
    trained_on: Set[str] = frozenset()
    """The `short_id` of each training post. It has learnt their labels, so calibration does not hold for them."""

    def has_learnt(self, content_id: str) -> bool:
        return short_id(content_id) in self.trained_on


@dataclass(frozen=True)
class Assessment:
    probabilities: Sequence[float] | None
    """For each of the assessor's classes; None if it gave none."""
    evidence: Sequence[Row]
    """The excerpts that it saw, each once."""
    influences: Sequence[float | None]
    """For each of them, how far the probability of being misleading falls without it."""
    error: ItemError | None = None
    lacks: str | None = None
    """Why it had nothing to go by, as a key of UNSURE_BECAUSE."""
    verdict: str | None = None
    """A finding takes a side without a probability."""


def excerpt_id(item: Row) -> tuple[str, str]:
    """An excerpt that both routes found is one excerpt."""
    return item["page_id"], item["content_id"]


def distinct(items: Iterable[Row]) -> list[Row]:
    first: dict[tuple[str, str], Row] = {}
    for item in items:
        first.setdefault(excerpt_id(item), item)
    return list(first.values())
