"""What the steps of one Ray job have in common, however often its datasets run: the money, and each host's pace."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import ray

from xpose_ray.common.messenger import Call, call_each
from xpose_ray.engine.shared import Shared
from xpose_ray.engine.spending import Budget, SpendingSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.pipelines.remote_coordinator import Life, Remote, beside_the_driver

T = TypeVar("T")


class Commons(Shared):
    """Steps may differ in their settings. Each step's cap is on what all of them have spent."""

    def __init__(self) -> None:
        super().__init__(None, "")
        self._budget = Budget(None, "", SpendingSettings())
        self._shared: list[tuple[Any, float]] = []
        self._holders: dict[str, Life] = {}
        self._cap_usd = 0.0

    def one(self, kind: Callable[..., T], *arguments: object) -> T:
        return self._made.setdefault((kind, arguments), kind(*arguments))

    def money(self, settings: SpendingSettings) -> Budget:
        self._cap_usd = settings.cap_usd
        return self._budget

    def add(self, stage: Stage) -> int:
        self._shared.append((stage.make_shared(self), self._cap_usd))
        return len(self._shared) - 1

    def call(self, number: int, life: Life, calls: Sequence[Call]) -> list[Any]:
        target, cap_usd = self._shared[number]
        if target is not self._budget:
            return call_each(target, calls)
        target.set_cap(cap_usd)
        answers = call_each(target, calls)
        asked = {
            arguments[0]: answer for (method, arguments), answer in zip(calls, answers, strict=True) if method == "hold"
        }
        self._holders = {key: self._holders.get(key, life) for key in target.holders()}
        if None in asked.values():
            # A dataset that was stopped, as by `take`, leaves money held that nobody will give back.
            ended = {other for other in set(self._holders.values()) - {life} if other.has_ended()}
            for key in (key for key, holder in self._holders.items() if holder in ended):
                target.release(key)
        return answers


def commons_for(stage: Stage) -> Callable[[Life, Sequence[Call]], list[Any]] | None:
    """What sends a worker's calls to the object that the stage shares, if it has one."""
    if stage.make_shared(Commons()) is None:
        return None
    context = ray.get_runtime_context()
    commons = Remote(_actor(context.gcs_address, context.get_job_id()))
    return partial(commons.call, commons.add(stage))


@cache
def _actor(cluster: str, job: str) -> Any:
    return beside_the_driver(Commons)
