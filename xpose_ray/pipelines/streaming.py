"""Streams rows through the operators as one Ray dataset, and watches over it."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

import pyarrow as pa
import ray
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

from xpose_ray.engine.coordinator import Job
from xpose_ray.errors import SetupError
from xpose_ray.pipelines.layout import Operator, rebalanced
from xpose_ray.pipelines.placement import capacity
from xpose_ray.pipelines.remote_coordinator import State, stop_job
from xpose_ray.settings import Pool

POLL_S = 0.5
REBALANCE_EVERY_S = 5
# With this many groups for each actor, one more waits at the actor, which hides the scheduler's delay.
GROUPS_TO_QUEUE_ONE = 8


def actor_environment(pool: Pool) -> dict[str, Any]:
    # Libraries' own progress bars would bury the job's in a cluster's log.
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    threads = {"GOMP_SPINCOUNT": os.environ["GOMP_SPINCOUNT"], "OMP_NUM_THREADS": str(math.ceil(pool.cpus))}
    return {"env_vars": quiet | threads}


def stream(
    rows: pa.Table, actor: type, operators: Sequence[Operator], job: Job, coordinator: Any
) -> Iterator[tuple[pa.Table | None, State]]:
    """Yields each block that has been through every operator, or None twice a second, with the state of the run."""
    # A group can take long while its batches get on, which only the coordinator sees.
    configure_ray_data(stall_timeout_s=-1)
    size = operators[0].pool.batch_size
    dataset = ray.data.from_blocks([rows.slice(start, size) for start in range(0, len(rows), size)])
    groups = math.ceil(len(rows) / size)
    for operator in operators:
        dataset = _through(dataset, actor, operator, operators, groups, (job, operator, coordinator, time.time()))
    execution, polled_at = _Execution(dataset), 0.0
    rebalanced_at = time.monotonic()
    try:
        coordinator.begin_turn()
        for block in execution.blocks():
            if isinstance(block, Exception) or time.monotonic() >= polled_at + POLL_S:
                polled_at, state = time.monotonic(), coordinator.state()
                _raise_if_stopped(block, state, operators, job)
            if len(operators) > 1 and polled_at > rebalanced_at + REBALANCE_EVERY_S:
                rebalanced_at, running = polled_at, operators[execution.finished_operators() :]
                operators = [
                    *operators[: len(operators) - len(running)],
                    *rebalanced(running, state.seconds_per_post, capacity()),
                ]
                execution.resize([operator.actors for operator in operators])
            yield block, state
        yield None, coordinator.state()
    except BaseException as error:
        with suppress(ray.exceptions.RayError):
            stop_job(coordinator, str(error) or "Interrupted.")
        raise
    finally:
        execution.stop()


def _raise_if_stopped(block: object, state: State, operators: Sequence[Operator], job: Job) -> None:
    names = ", ".join(state.at_work or [operator.name for operator in operators])
    if state.failure:
        raise SetupError(state.failure)
    if isinstance(block, Exception):
        raise SetupError(
            f"{names} stopped; finished work is kept, and the same command continues it.\n{block}"
        ) from block
    if state.still_s > job.settings.stall_timeout_s:
        raise SetupError(
            f"{names} finished no batch in {job.settings.stall_timeout_s:g} s: its nodes have gone, or it hangs. See "
            "`ray status`, or raise run.stall_timeout_s. The same command continues it."
        )


class _Catcher(ExecutionCallback):
    executors: ClassVar[dict[threading.Thread, Any]] = {}

    def before_execution_starts(self, executor: Any) -> None:
        self.executors[threading.current_thread()], shutdown = executor, executor.shutdown
        # After a failure Ray Data only drops its actors, and they hold the cluster for as long as the error is kept.
        executor.shutdown = lambda force, exception=None: shutdown(force or exception is not None, exception)


class _Execution:
    """Ray Data has no public way to stop a dataset or resize its pools, so pyproject.toml bounds Ray's version."""

    def __init__(self, dataset: ray.data.Dataset) -> None:
        self._finished: SimpleQueue[pa.Table | Exception | None] = SimpleQueue()
        dataset.context.custom_execution_callback_classes = [
            *dataset.context.custom_execution_callback_classes,
            _Catcher,
        ]
        self._consumer = threading.Thread(target=self._consume, args=[dataset], daemon=True)
        self._consumer.start()

    def blocks(self) -> Iterator[Any]:
        """With None while there is none, and the error if it fails."""
        while True:
            try:
                if (block := self._finished.get(timeout=POLL_S)) is None:
                    return
            except Empty:
                block = None
            yield block

    def finished_operators(self) -> int:
        return sum(operator.has_completed() for operator in self._operators())

    def resize(self, sizes: Sequence[int]) -> None:
        """Ray Data adds the actors at once, and releases each of those too many when it is idle."""
        for operator, size in zip(self._operators(), sizes, strict=False):
            (pool,) = operator.get_autoscaling_actor_pools()
            pool._config = replace(pool._config, min_size=size, initial_size=size, max_size=size)

    def stop(self) -> None:
        """Waits for the thread to end. If it outlived the session, its next call would start a Ray of Ray's making."""
        while self._consumer.is_alive():
            if self._consumer in _Catcher.executors:
                _Catcher.executors[self._consumer].shutdown(force=True)
            self._consumer.join(POLL_S)
        _Catcher.executors.pop(self._consumer, None)

    def _operators(self) -> list[Any]:
        executor = _Catcher.executors.get(self._consumer)
        return [each for each in (executor._topology if executor else ()) if each.get_autoscaling_actor_pools()]

    def _consume(self, dataset: ray.data.Dataset) -> None:
        try:
            for bundle in dataset.iter_internal_ref_bundles():
                self._finished.put(pa.concat_tables(ray.get(bundle.block_refs)))
            self._finished.put(None)
        except Exception as error:  # noqa: BLE001  The main thread raises it.
            self._finished.put(error)


def configure_ray_data(stall_timeout_s: float) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = stall_timeout_s
    # It advises a request that no setting makes. The layout counts `pool.memory_gib`, as an estimate that bars no node.
    context.issue_detectors_config.high_memory_detector_config.detection_time_interval_s = -1
    logging.getLogger("ray.data").setLevel(logging.WARNING)
    # It warns that its bars are off, which they are because the build shows its own.
    logging.getLogger("ray.data._internal.progress").setLevel(logging.ERROR)
    # These two log a failure, with its trace, and then raise it. It reaches the user as one message.
    for name in ("exceptions", "_internal.execution.streaming_executor_state"):
        logging.getLogger(f"ray.data.{name}").addFilter(_is_not_raised_too)


def _is_not_raised_too(record: logging.LogRecord) -> bool:
    return record.levelno < logging.ERROR


def _through(
    dataset: ray.data.Dataset,
    actor: type,
    operator: Operator,
    operators: Sequence[Operator],
    groups: int,
    arguments: tuple[Any, ...],
) -> ray.data.Dataset:
    pool = operator.pool
    # The first actor to start must leave groups for the others.
    at_once = min(operator.groups_at_once, math.ceil(groups / operator.most_actors))
    queues_one = groups >= GROUPS_TO_QUEUE_ONE * operator.most_actors * at_once
    return dataset.map_batches(
        # The class's name is the operator's on Ray's dashboard.
        type(operator.name, (actor,), {}),
        fn_constructor_args=arguments,
        # A block is a group. Ray Data refuses None for a pool with GPUs, and holds a short block back until the end.
        batch_size=pool.batch_size if pool.gpus else None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(
            # A fixed size. Given a range, Ray Data releases the actors that idle while the first groups trickle in.
            size=operator.actors,
            max_concurrent_calls_per_actor=at_once,
            max_tasks_in_flight_per_actor=at_once + queues_one,
            enable_true_multi_threading=True,
        ),
        # The layout leaves its CPUs free. If it asked Ray for them, other operators could fill its node first.
        num_cpus=0 if pool.gpus and len(operators) > 1 else pool.cpus,
        num_gpus=pool.gpus,
        runtime_env=actor_environment(pool),
    )
