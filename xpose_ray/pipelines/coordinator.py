"""Hands a stage's batches to its workers and tracks them. It runs beside the driver, so it outlives any worker."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xpose_ray.engine.stage import Stage
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.scratch import KeySet, Spool
from xpose_ray.workspace.units import Unit

KEYS_AT_ONCE = 50_000


class Coordinator:
    def __init__(self, stage: Stage, run_id: str, batches: Spool[Sequence[Unit]], fed_keys: KeySet | None) -> None:
        self._shared = stage.make_shared(run_id)
        self._batches = batches
        self._fed_keys = fed_keys
        self._open: Counter[str] = Counter()
        self._finished: set[str] = set()
        self._any_succeeded = False
        self._set_aside = 0
        self._actors: list[Any] = []
        self._first_began: float | None = None
        self._workers: set[str] = set()
        self._busy_s = self._saving_s = 0.0

    def enrol(self, actor: Any) -> None:
        self._actors.append(actor)

    def actors(self) -> list[Any]:
        return self._actors

    def batch(self, number: int) -> bytes:
        return self._batches.pickled(number)

    def begin(self, name: str) -> int | None:
        """How often this work was begun before and never finished, or None if it is finished."""
        self._first_began = self._first_began or time.monotonic()
        if name in self._finished:
            return None
        self._open[name] += 1
        return self._open[name] - 1

    def finish(self, name: str, succeeded: bool = True) -> None:
        self._finished.add(name)
        self._any_succeeded |= succeeded

    def spent(self, worker: str, busy_s: float, saving_s: float) -> None:
        self._workers.add(worker)
        self._busy_s += busy_s
        self._saving_s += saving_s

    def effort(self) -> tuple[int, float, float, float]:
        """The workers that did a batch, the seconds since the first began, and their total seconds busy and saving."""
        working_s = time.monotonic() - (self._first_began or time.monotonic())
        return max(1, len(self._workers)), working_s, self._busy_s, self._saving_s

    def may_set_aside(self) -> bool:
        """Not a second unit while none has succeeded: then it is the engine that dies, whatever it is given."""
        self._set_aside += 1
        return self._any_succeeded or self._set_aside == 1

    def take(self, keys: Sequence[str]) -> set[str]:
        """Those of the fed stage's keys that the workspace lacks and nobody has taken yet."""
        assert self._fed_keys, "only a stage that feeds another has them"
        return self._fed_keys.add(keys)

    def call_shared(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._shared, method)(*arguments, **keywords)


class CoordinatorHost:
    """Holds the coordinators of one Ray job, so that no stage waits for a process to keep its own."""

    def __init__(self) -> None:
        self._coordinators: dict[str, Coordinator] = {}
        self._fed_keys: dict[tuple[str, str, str], KeySet] = {}

    def open(self, name: str, stage: Stage, run_id: str, batches: Spool[Sequence[Unit]], feeds: Stage | None) -> None:
        fed_keys = self._done_keys(feeds, run_id) if feeds else None
        self._coordinators[name] = Coordinator(stage, run_id, batches, fed_keys)

    def _done_keys(self, fed: Stage, run_id: str) -> KeySet:
        """Read once a run. A unit that is done otherwise in the meantime is at worst done twice."""
        run = (fed.workspace.store.root, fed.name, run_id)
        if run not in self._fed_keys:
            self._fed_keys = {run: _read_done_keys(fed)}
        return self._fed_keys[run]

    def call(self, name: str, method: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._coordinators[name], method)(*arguments, **keywords)

    def close(self, name: str) -> list[Any]:
        """Returns the stage's actors."""
        return self._coordinators.pop(name).actors()


@waits_for_store
def _read_done_keys(stage: Stage) -> KeySet:
    keys = KeySet()
    for batch in stage.workspace.stream(f"SELECT key FROM stored_outcomes WHERE stage = '{stage.name}'", KEYS_AT_ONCE):
        keys.add(batch["key"].to_pylist())
    return keys


def coordinator_host() -> Any:
    context = ray.get_runtime_context()
    return _start_host(context.get_node_id(), context.get_job_id())


@cache
def _start_host(node_id: str, job_id: str) -> Any:
    """On the driver's node, which the job cannot outlive anyway, and whose disk has the batches."""
    here = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(CoordinatorHost).options(num_cpus=0, scheduling_strategy=here).remote()


class RemoteCoordinator:
    """Has the methods of a Coordinator, and waits for each."""

    def __init__(self, stage: Stage, run_id: str, batches: Spool[Sequence[Unit]], feeds: Stage | None) -> None:
        self._host, self._name = coordinator_host(), uuid.uuid4().hex
        try:
            ray.get(self._host.open.remote(self._name, stage, run_id, batches, feeds))
        except ray.exceptions.RayActorError:
            # It died in an earlier build of this process.
            _start_host.cache_clear()
            self._host = coordinator_host()
            ray.get(self._host.open.remote(self._name, stage, run_id, batches, feeds))

    def close(self) -> list[Any]:
        return list(ray.get(self._host.close.remote(self._name)))

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *args, **keywords: ray.get(self._host.call.remote(self._name, method, *args, **keywords))
