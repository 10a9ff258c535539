"""Streams rows through the operators as one Ray dataset, and watches over it."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

import pyarrow as pa
import ray
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xpose_ray.engine.coordinator import Job
from xpose_ray.errors import SetupError
from xpose_ray.pipelines.layout import Operator
from xpose_ray.pipelines.remote_coordinator import State

POLL_S = 0.5
# After a failure, how long workers get to store the replies that are paid for.
LANDING_S = 60
# With this many groups for each actor, one more waits at the actor, which hides the scheduler's delay.
GROUPS_TO_QUEUE_ONE = 8

ACTOR_ENVIRONMENT = {
    # Libraries' own progress bars would bury the job's in a cluster's log.
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "GOMP_SPINCOUNT": os.environ["GOMP_SPINCOUNT"],
}


def stream(
    rows: pa.Table, actor: type, operators: Sequence[Operator], job: Job, coordinator: Any
) -> Iterator[tuple[pa.Table | None, State]]:
    """Yields each block that has been through every operator, or None twice a second, with the state of the run."""
    # A group can take long while its batches get on, which only the coordinator sees.
    configure_ray_data(stall_timeout_s=-1)
    size = operators[0].pool.batch_size
    blocks = [rows.slice(start, size) for start in range(0, len(rows), size)]
    dataset = ray.data.from_blocks(blocks)
    for operator in operators:
        dataset = _through(dataset, actor, operator, operators, len(blocks), (job, operator, coordinator, time.time()))
    finished: SimpleQueue[pa.Table | Exception | None] = SimpleQueue()

    def consume() -> None:
        try:
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                finished.put(block)
            finished.put(None)
        except Exception as error:  # noqa: BLE001  The main thread raises it.
            finished.put(error)

    dataset.context.custom_execution_callback_classes = [*dataset.context.custom_execution_callback_classes, _Stoppable]
    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    try:
        coordinator.begin_turn()
        yield from _watch(finished, operators, job, coordinator)
    except BaseException as error:
        with suppress(ray.exceptions.RayError):
            _let_replies_land(coordinator, str(error))
        if isinstance(error, ray.exceptions.RayError):
            stopped = f"{_names(operators)} stopped; finished work is kept, and the same command continues it."
            raise SetupError(f"{stopped}\n{error}") from error
        raise
    finally:
        _Stoppable.stop(consumer)


class _Stoppable(ExecutionCallback):
    """Ray Data has no public way to stop a dataset from another thread, so pyproject.toml bounds Ray's version."""

    _executors: ClassVar[dict[threading.Thread, Any]] = {}

    def before_execution_starts(self, executor: Any) -> None:
        self._executors[threading.current_thread()] = executor

    @classmethod
    def stop(cls, consumer: threading.Thread) -> None:
        """Waits for the thread to end. If it outlived the session, its next call would start a Ray of Ray's making."""
        while consumer.is_alive():
            if consumer in cls._executors:
                cls._executors[consumer].shutdown(force=True)
            consumer.join(POLL_S)
        cls._executors.pop(consumer, None)


def _watch(
    finished: SimpleQueue[Any], operators: Sequence[Operator], job: Job, coordinator: Any
) -> Iterator[tuple[pa.Table | None, State]]:
    while True:
        try:
            if (block := finished.get(timeout=POLL_S)) is None:
                return
        except Empty:
            block = None
        state = coordinator.state()
        if state.failure:
            raise SetupError(state.failure)
        if isinstance(block, Exception):
            raise block
        if state.still_s > job.settings.stall_timeout_s:
            raise SetupError(
                f"{', '.join(state.at_work) or _names(operators)} finished no batch in "
                f"{job.settings.stall_timeout_s:g} s: its nodes have gone, or it hangs. See `ray status`, or raise "
                "run.stall_timeout_s. The same command continues it."
            )
        yield block, state


def _let_replies_land(coordinator: Any, reason: str) -> None:
    coordinator.fail(reason)
    deadline = time.monotonic() + LANDING_S
    while coordinator.state().awaits_replies and time.monotonic() < deadline:
        time.sleep(POLL_S)


def _names(operators: Sequence[Operator]) -> str:
    return ", ".join(operator.name for operator in operators)


def configure_ray_data(stall_timeout_s: float) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = stall_timeout_s
    # A failure reaches the user as one message; Ray Data would also log it, with a trace, several times.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    _use_up_harmless_error()


@cache
def _use_up_harmless_error() -> None:
    """Ray's core logs one error a process about actors whose arguments are objects, as those of every dataset are.

    No setting turns it off, so it is drawn out here while nothing is listening. The decoy is bound to a node that does
    not exist, so that no process is started for it.
    """
    no_node = NodeAffinitySchedulingStrategy(ray.NodeID.from_random().hex(), soft=False)
    decoy: Any = ray.remote(_Decoy).options(num_cpus=0, max_restarts=1, scheduling_strategy=no_node)
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w") as before, Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            ray.kill(decoy.remote(ray.put(None)))
        finally:
            os.dup2(before.fileno(), 2)


class _Decoy:
    def __init__(self, argument: None) -> None:
        pass


def _through(
    dataset: ray.data.Dataset,
    actor: type,
    operator: Operator,
    operators: Sequence[Operator],
    groups: int,
    arguments: tuple[Any, ...],
) -> ray.data.Dataset:
    pool, replicas = operator.pool, operator.pool.replicas or 1
    # The first actor to start must leave groups for the others.
    at_once = min(operator.groups_at_once, math.ceil(groups / replicas))
    queues_one = groups >= GROUPS_TO_QUEUE_ONE * replicas * at_once
    return dataset.map_batches(
        # The class's name is the operator's on Ray's dashboard.
        type(operator.name, (actor,), {}),
        fn_constructor_args=arguments,
        # A block is a group. Ray Data refuses None for a pool with GPUs, and holds a short block back until the end.
        batch_size=pool.batch_size if pool.gpus else None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=replicas,
            max_size=replicas,
            max_concurrent_calls_per_actor=at_once,
            max_tasks_in_flight_per_actor=at_once + queues_one,
            enable_true_multi_threading=True,
        ),
        # The layout leaves its CPUs free. If it asked Ray for them, other operators could fill its node first.
        num_cpus=0 if pool.gpus and len(operators) > 1 else pool.cpus,
        num_gpus=pool.gpus,
        runtime_env={"env_vars": ACTOR_ENVIRONMENT | {"OMP_NUM_THREADS": str(math.ceil(pool.cpus))}},
    )
