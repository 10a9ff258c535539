"""What the steps of one Ray job have in common, however often its datasets run: the money, and each host's pace."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import ray

from xpose_ray.common.messenger import Call, call_each
from xpose_ray.engine.spending import Budget
from xpose_ray.engine.stage import Shared, Stage
from xpose_ray.pipelines.remote_coordinator import Life, Remote, beside_the_driver
from xpose_ray.settings import Section

T = TypeVar("T")


class Commons(Shared):
    """Steps share one budget and one list of hosts. Each step's calls are answered under its own settings."""

    def __init__(self) -> None:
        super().__init__(None, "")
        self._shared: list[tuple[Any, object]] = []
        self._holders: dict[str, Life] = {}
        self._last_settings: object = None

    def one(self, kind: Callable[..., T], *arguments: object) -> T:
        self._last_settings = next(each for each in arguments if isinstance(each, Section))
        return super().one(kind, *arguments)

    def add(self, stage: Stage) -> int:
        self._shared.append((stage.make_shared(self), self._last_settings))
        return len(self._shared) - 1

    def call(self, number: int, life: Life, calls: Sequence[Call]) -> list[Any]:
        target, settings = self._shared[number]
        target.use(settings)
        answers = call_each(target, calls)
        if not isinstance(target, Budget):
            return answers
        self._holders = {key: self._holders.get(key, life) for key in target.holders()}
        if any(method == "hold" and answer is None for (method, _), answer in zip(calls, answers, strict=True)):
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
