"""What a stage that may cost money adds, so that a build can be priced before it is paid for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from xpose_ray.engine.stage import Stage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row, Unit

if TYPE_CHECKING:
    from xpose_ray.engine.dry_run import Estimate


class Cost(NamedTuple):
    """The most that a unit will ask of a service outside."""

    provider: str
    purpose: str
    calls: int
    micro_usd: int
    exact: bool = False


class PaidStage(Stage, ABC):
    @abstractmethod
    def payees(self) -> list[tuple[str, str]]:
        """The `provider` and `purpose` of each kind of Cost that it can have under these settings."""

    @abstractmethod
    def cost(self, unit: Unit) -> Cost: ...

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        """The most units that these posts can have once the stage's inputs are built."""
        return []

    def explain_skipped(self, reasons: Mapping[str, int]) -> list[str]:
        """What the user should know about the units that are skipped for these reasons."""
        return []

    def preflight(self, workspace: Workspace, needed: Callable[[], "Estimate"]) -> None:
        """Raises SetupError if what is still `needed` could not be paid for. Asking that plans every post."""
