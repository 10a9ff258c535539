"""What all workers of a run have in common. Stages run at the same time, so two that need the same thing get one."""

from collections.abc import Callable
from typing import Any, TypeVar

from xpose_ray.engine.spending import Budget, SpendingSettings
from xpose_ray.workspace import Workspace

T = TypeVar("T")


class Shared:
    budget: Budget | None = None

    def __init__(self, workspace: Workspace | None, run_id: str) -> None:
        self._workspace, self._run_id = workspace, run_id
        self._made: dict[object, Any] = {}

    def one(self, kind: Callable[..., T], *arguments: object) -> T:
        if kind not in self._made:
            self._made[kind] = kind(*arguments)
        return self._made[kind]

    def money(self, settings: SpendingSettings) -> Budget:
        self.budget = self.one(Budget, self._workspace, self._run_id, settings, True)
        return self.budget
