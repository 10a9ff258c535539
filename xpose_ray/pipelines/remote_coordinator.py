"""The coordinator as an actor beside the driver, where it outlives any worker and keeps the index of the tables."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xpose_ray.common.event_loop import interrupt_all
from xpose_ray.engine.coordinator import Coordinator, Job
from xpose_ray.engine.scope import lookup_for
from xpose_ray.errors import SetupError, XposeError
from xpose_ray.workspace.timings import Timing

HEARTBEAT_S = 1
# After this long, a worker's units go to whoever waits for them. If it was only slow, they are at worst done twice.
SILENCE_OF_THE_DEAD_S = 60
CALLS_AT_ONCE = 16
CLOSING_S = 10


class State(NamedTuple):
    counts: dict[str, tuple[int, int]]
    at_work: list[str]
    """The stages that have units open."""
    still_s: float
    """How long ago any group last got on."""
    failure: str | None
    awaits_replies: bool
    """After a failure, whether a worker may still be storing what has been paid for."""


class _Heard(NamedTuple):
    worker: str
    at: float
    has_requests: bool


class ClusterCoordinator(Coordinator):
    """A *worker* is one life of an actor."""

    def __init__(self, job: Job, groups: int) -> None:
        super().__init__(job)
        job.workspace.lookup = lookup_for(job.workspace, groups)
        self._heard: dict[str, _Heard] = {}
        self._holders: dict[str, str] = {}
        self._retries: Counter[str] = Counter()
        self._failure: str | None = None
        self._failed_at = self._asked_at = 0.0

    def call_shared(self, stage: str, method: str, *arguments: Any) -> Any:
        return getattr(self.shared(stage), method)(*arguments)

    def call_lookup(self, method: str, *arguments: Any) -> Any:
        return getattr(self._job.workspace.lookup, method)(*arguments)

    def narrowed(self, *arguments: Any) -> dict[str, bytes]:
        """As Arrow streams. Ray would pickle each column in Python, which takes as long as the look-up itself."""
        return {name: _as_stream(rows) for name, rows in self._job.workspace.lookup.narrowed(*arguments).items()}

    def enrol(self, actor: str, worker: str, starting: Timing) -> None:
        with self._lock:
            if actor in self._heard:
                self.bury(self._heard[actor].worker)
            else:
                self.record(worker, [starting])
            self.heartbeat(actor, worker, False)

    def heartbeat(self, actor: str, worker: str, has_requests: bool) -> bool:
        """Whether the job has failed."""
        with self._lock:
            self._heard[actor] = _Heard(worker, time.monotonic(), has_requests)
            return self._failure is not None

    def receive(self, worker: str, operator: str, group: str) -> None:
        """Ray hands a group out again only if its worker has died."""
        with self._lock:
            name, self._moved_at = f"{operator} {group}", time.monotonic()
            if name in self._holders:
                self.bury(self._holders[name])
                self._retries[name] += 1
            self._holders[name] = worker
            if self._retries[name] > self._job.settings.max_batch_retries:
                raise SetupError(
                    f"{operator} stopped: its actor died {self._retries[name]} times on the same posts. Is it out of "
                    "memory? Finished work is kept, and the same command continues it."
                )

    def hand_on(self, operator: str, group: str) -> None:
        with self._lock:
            self._holders.pop(f"{operator} {group}", None)
            self._retries.pop(f"{operator} {group}", None)

    def may_set_aside(self, stage: str) -> bool:
        """The deaths so far are explained by this unit, and count against no group."""
        with self._lock:
            self._retries.clear()
            return super().may_set_aside(stage)

    def begin_turn(self) -> None:
        self._moved_at = time.monotonic()

    def fail(self, message: str) -> None:
        with self._lock:
            if self._failure is None:
                self._failure, self._failed_at = message, time.monotonic()

    def state(self) -> State:
        with self._lock:
            now, claims = time.monotonic(), self._claims.values()
            # If this call had to queue behind slow look-ups, so have the heartbeats.
            was_listening, self._asked_at = now - self._asked_at < SILENCE_OF_THE_DEAD_S / 2, now
            for actor, heard in list(self._heard.items()) if was_listening else ():
                if now - heard.at > SILENCE_OF_THE_DEAD_S:
                    del self._heard[actor]
                    if any(claim.worker == heard.worker for claim in claims):
                        self.bury(heard.worker)
            alive = [heard for heard in self._heard.values() if now - heard.at < 3 * HEARTBEAT_S]
            awaits = any(heard.has_requests or heard.at < self._failed_at for heard in alive)
            at_work = sorted({claim.stage for claim in claims})
            return State(self.counts(), at_work, now - self._moved_at, self._failure, awaits)


def _as_stream(rows: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


class Heartbeat:
    """Tells the coordinator that a worker lives, and interrupts the worker's requests once the job has failed."""

    def __init__(self, coordinator: Any, actor: str | None, worker: str) -> None:
        self.job_has_failed, self._stopped = False, threading.Event()
        beat = partial(coordinator.heartbeat, actor, worker)
        self._thread = threading.Thread(target=self._run, args=(beat,), name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(CLOSING_S)

    def _run(self, beat: Callable[[bool], bool]) -> None:
        with suppress(ray.exceptions.RayError):
            while not self._stopped.wait(HEARTBEAT_S):
                if beat(self.job_has_failed and interrupt_all() > 0) and not self.job_has_failed:
                    self.job_has_failed = True
                    beat(interrupt_all() > 0)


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


class RemoteLookup(Remote):
    def narrowed(self, *arguments: Any) -> dict[str, pa.Table]:
        streams = self._call("narrowed", *arguments)
        return {name: pa.ipc.open_stream(stream).read_all() for name, stream in streams.items()}


class RemoteCoordinator(Remote):
    def shared(self, stage: str) -> Any:
        return Remote(self._actor, "call_shared", stage)

    def lookup(self) -> Any:
        return RemoteLookup(self._actor, "call_lookup")


@contextmanager
def coordinating_on_ray(job: Job, groups: int) -> Iterator[Any]:
    """On the driver's node, which the job cannot outlive anyway."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "scheduling_strategy": here, "max_concurrency": CALLS_AT_ONCE}
    actor: Any = ray.remote(ClusterCoordinator).options(**options).remote(job, groups)
    coordinator = RemoteCoordinator(actor)
    try:
        yield coordinator
    except BaseException:
        # This gives back unspent money, and must not hide why the job stopped.
        with suppress(ray.exceptions.RayError, XposeError, OSError):
            ray.get(actor.close.remote(), timeout=CLOSING_S)
        raise
    finally:
        ray.kill(actor)
