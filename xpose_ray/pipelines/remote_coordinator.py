"""The coordinator as an actor beside the driver, where it outlives any worker."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import ray
from ray._private.state import actors
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xpose_ray.common.messenger import Call, Messenger, call_each
from xpose_ray.engine.coordinator import Coordinator, Job
from xpose_ray.engine.process import COMMIT_EVERY_S
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import SetupError, XposeError
from xpose_ray.workspace.timings import Timings

CHECK_ON_WORKERS_EVERY_S = 2
# The weight that an operator's rate keeps when another of its groups is finished.
RATE_MEMORY = 0.95
# After a failure, how long workers get to store the replies that are paid for.
LANDING_S = 60
CLOSING_S = 10
# In an actor's timings, the seconds for which it had any group in hand.
OCCUPIED = "occupied_s"


class State(NamedTuple):
    counts: dict[str, tuple[int, int]]
    """For each stage that has had work, the units that are done, and those found so far."""
    still_s: float
    """How long ago any group last got on."""
    seconds_per_post: dict[str, float]
    """What a post has lately taken one actor of each operator that has finished a group."""
    failure: str | None


class Life(NamedTuple):
    """A *worker* is one life of an actor."""

    worker: str
    actor: str
    pid: int
    operator: str

    @classmethod
    def of_this_actor(cls, worker: str, operator: str) -> "Life":
        return cls(worker, ray.get_runtime_context().get_actor_id() or "", os.getpid(), operator)

    def has_ended(self) -> bool:
        """An actor whose node is gone may never come back to say that it died, so Ray is asked."""
        actor = actors(self.actor)
        return (actor.get("State"), actor.get("Pid")) != ("ALIVE", self.pid)


class ClusterCoordinator(Coordinator):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._lives: dict[str, Life] = {}
        self._checked_at: dict[str, float] = {}
        self._deaths: Counter[tuple[str, int]] = Counter()
        self._rates: defaultdict[str, tuple[float, float]] = defaultdict(lambda: (0, 0))
        self._failure: str | None = None

    def call_shared(self, stage: str, calls: Sequence[Call]) -> list[Any]:
        return call_each(self._shared_by(stage), calls)

    def call_index(self, method: str, *arguments: Any) -> Any:
        return getattr(self.index, method)(*arguments)

    def enrol(self, life: Life, starting: Timings) -> None:
        if earlier := [each for each in self._lives.values() if each.actor == life.actor]:
            self.bury(earlier[-1].worker)
            # Ray starts an actor again for ever, as it should while work gets done in between.
            deaths = life.actor, sum(self._done[stage] for stage in life.operator.split("+"))
            self._deaths[deaths] += 1
            if self._deaths[deaths] > self._job.settings.max_batch_retries:
                raise SetupError(
                    f"{life.operator} stopped: its actor died {self._deaths[deaths]} times in a row. Is it out of "
                    "memory? Finished work is kept, and the same command continues it."
                )
        else:
            self.record(life.worker, starting)
        self._lives[life.worker] = life

    def hand_on(self, worker: str, timings: Timings, posts: int) -> None:
        self.record(worker, timings)
        seconds, earlier = self._rates[operator := self._lives[worker].operator]
        self._rates[operator] = (
            RATE_MEMORY * seconds + timings.get((operator, OCCUPIED), 0),
            RATE_MEMORY * earlier + posts,
        )

    def begin_phase(self) -> None:
        self._moved_at = time.monotonic()

    def stop(self, failure: str) -> bool | None:
        """Whether paid replies are awaited, or None if the run pays for nothing."""
        self._failure, budget = self._failure or failure, self._common.budget
        if not budget:
            return None
        budget.stop()
        self._check_on({hold.worker for hold in self._holds.values()})
        return bool(budget.holders())

    def state(self) -> State:
        if budget := self._common.budget:
            # Others may be waiting for a dead worker's money, or for its place at a service.
            self._check_on({self._holds[key].worker for key in budget.holders() & self._holds.keys()})
        names = (stage.name for stage in self._job.stages if self._found[stage.name])
        return State(
            {name: (self._done[name], self._found[name]) for name in names},
            time.monotonic() - self._moved_at,
            {name: seconds / posts for name, (seconds, posts) in self._rates.items()},
            self._failure,
        )

    def _check_on(self, workers: Collection[str | None]) -> None:
        for life in (self._lives[worker] for worker in workers if worker):
            if time.monotonic() > self._checked_at.get(life.worker, 0) + CHECK_ON_WORKERS_EVERY_S:
                self._checked_at[life.worker] = time.monotonic()
                if life.has_ended():
                    self.bury(life.worker)


def stop_job(coordinator: Any, failure: str) -> None:
    """Returns once the replies that are paid for have been stored."""
    deadline = time.monotonic() + LANDING_S
    while (awaits_replies := coordinator.stop(failure)) and time.monotonic() < deadline:
        time.sleep(0.2)
    if awaits_replies is not None:
        time.sleep(2 * COMMIT_EVERY_S)


class Remote:
    """Has the methods of an actor, or of something that the actor holds, and waits for each."""

    def __init__(self, actor: Any, *path: str) -> None:
        self._actor, self._path = actor, path

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, *self._path, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None


class RemoteCoordinator(Remote):
    @property
    def index(self) -> Any:
        return Remote(self._actor, "call_index")

    def messenger(self, stage: Stage) -> Messenger:
        return Messenger(partial(self._call, "call_shared", stage.name), stage.message_gap_s)


def beside_the_driver(kind: type, *arguments: object) -> Any:
    """An actor on the driver's node, which the job cannot outlive anyway."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    # Ray would otherwise report each of its many small calls to the head, as it does a task.
    options = {"num_cpus": 0, "scheduling_strategy": here, "enable_task_events": False}
    return ray.remote(kind).options(**options).remote(*arguments)


@contextmanager
def coordinating_on_ray(job: Job) -> Iterator[Any]:
    actor = beside_the_driver(ClusterCoordinator, job)
    try:
        yield RemoteCoordinator(actor)
    except BaseException:
        # This gives back unspent money, and must not hide why the job stopped.
        with suppress(ray.exceptions.RayError, XposeError, OSError):
            ray.get(actor.close.remote(), timeout=CLOSING_S)
        raise
    finally:
        ray.kill(actor)
