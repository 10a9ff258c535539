"""Streams rows through the operators as one Ray dataset, and watches over it."""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import pyarrow as pa
import ray
from ray.data import ActorPoolStrategy, Dataset
from ray.data._internal.execution.execution_callback import ExecutionCallback

from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.scope import slices
from xpose_ray.errors import SetupError
from xpose_ray.pipelines.actors import Actor
from xpose_ray.pipelines.layout import Operator, rebalanced
from xpose_ray.pipelines.placement import capacity
from xpose_ray.pipelines.remote_coordinator import State, stop_job
from xpose_ray.settings import Pool

POLL_S = 0.5
REBALANCE_EVERY_S = 5
# With this many groups for each actor, one more waits at the actor, which hides the scheduler's delay.
GROUPS_TO_QUEUE_ONE = 8


def stream(
    rows: pa.Table, operators: Sequence[Operator], job: Job, coordinator: Any
) -> Iterator[tuple[list[pa.Table], State]]:
    """Twice a second, yields the blocks that have been through every operator since, and the state of the run."""
    # A group can take long while its batches get on, which only the coordinator sees.
    configure_ray_data(stall_timeout_s=-1)
    execution, operators = _Execution(_dataset(rows, operators, job, coordinator)), list(operators)
    rebalance_at, has_ended = time.monotonic() + REBALANCE_EVERY_S, False
    try:
        coordinator.begin_phase()
        execution.start()
        while not has_ended:
            has_ended, state = execution.ended.wait(POLL_S), coordinator.state()
            _raise_if_stopped(execution.error, state, operators, job)
            if len(operators) > 1 and not has_ended and time.monotonic() > rebalance_at:
                rebalance_at, finished = time.monotonic() + REBALANCE_EVERY_S, execution.finished_operators()
                operators[finished:] = rebalanced(operators[finished:], state.seconds_per_post, capacity())
                execution.resize([operator.actors for operator in operators])
            yield [execution.blocks.popleft() for _ in range(len(execution.blocks))], state
    except BaseException as error:
        with suppress(ray.exceptions.RayError):
            stop_job(coordinator, str(error) or "Interrupted.")
        raise
    finally:
        execution.stop()


def _dataset(rows: pa.Table, operators: Sequence[Operator], job: Job, coordinator: Any) -> Dataset:
    dataset = ray.data.from_blocks(groups := slices(rows, operators[0].pool.batch_size))
    for operator in operators:
        # The first actor to start must leave groups for the others.
        at_once = min(operator.groups_at_once, math.ceil(len(groups) / operator.most_actors))
        queues_one = len(groups) >= GROUPS_TO_QUEUE_ONE * operator.most_actors * at_once
        dataset = on_actors(
            dataset,
            operator.name,
            Actor,
            (job, operator, coordinator, time.time()),
            operator.pool,
            # The layout leaves its CPUs free. If it asked Ray for them, other operators could fill its node first.
            reserves_cpus=not operator.pool.gpus or len(operators) == 1,
            # A fixed size. Given a range, Ray Data releases the actors that idle while the first groups trickle in.
            size=operator.actors,
            max_concurrent_calls_per_actor=at_once,
            max_tasks_in_flight_per_actor=at_once + queues_one,
        )
    return dataset


def on_actors(
    dataset: Dataset, name: str, actor: type, arguments: tuple[Any, ...], pool: Pool, reserves_cpus: bool, **sizes: Any
) -> Dataset:
    """Maps each block in a pool of actors, whose `sizes` are those of `ActorPoolStrategy`."""
    # Libraries' own progress bars would bury the job's in a cluster's log.
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    threads = {"GOMP_SPINCOUNT": os.environ["GOMP_SPINCOUNT"], "OMP_NUM_THREADS": str(math.ceil(pool.cpus))}
    return dataset.map_batches(
        # The class's name is the operator's on Ray's dashboard.
        type(name, (actor,), {}),
        fn_constructor_args=arguments,
        # Given a size, Ray Data joins short blocks and holds one back until the end. With GPUs it insists on one.
        batch_size=pool.batch_size if pool.gpus else None,
        batch_format="pyarrow",
        udf_modifying_row_count=False,
        compute=ActorPoolStrategy(**sizes, enable_true_multi_threading=True),
        num_cpus=pool.cpus if reserves_cpus else 0,
        num_gpus=pool.gpus,
        runtime_env={"env_vars": quiet | threads},
    )


def _raise_if_stopped(error: Exception | None, state: State, operators: Sequence[Operator], job: Job) -> None:
    at_work = [stage for stage, (done, found) in state.counts.items() if done < found]
    names = ", ".join(at_work or [operator.name for operator in operators])
    if state.failure:
        raise SetupError(state.failure)
    if error:
        raise SetupError(
            f"{names} stopped; finished work is kept, and the same command continues it.\n{error}"
        ) from error
    if state.still_s > job.settings.stall_timeout_s:
        raise SetupError(
            f"{names} finished no batch in {job.settings.stall_timeout_s:g} s: its nodes have gone, or it hangs. See "
            "`ray status`, or raise run.stall_timeout_s. The same command continues it."
        )


class _Catcher(ExecutionCallback):
    def before_execution_starts(self, executor: Any) -> None:
        cast(_Execution, threading.current_thread()).executor, shutdown = executor, executor.shutdown
        # After a failure Ray Data only drops its actors, and they hold the cluster for as long as the error is kept.
        executor.shutdown = lambda force, exception=None: shutdown(force or exception is not None, exception)


class _Execution(threading.Thread):
    """Ray Data has no public way to stop a dataset or resize its pools, so pyproject.toml bounds Ray's version."""

    executor: Any = None
    error: Exception | None = None

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(daemon=True)
        context = dataset.context
        context.custom_execution_callback_classes = [*context.custom_execution_callback_classes, _Catcher]
        # The caller waits on an event, since Ctrl-C during `join` makes a live thread look ended.
        self._dataset, self.blocks, self.ended = dataset, deque[pa.Table](), threading.Event()

    def run(self) -> None:
        try:
            for bundle in self._dataset.iter_internal_ref_bundles():
                self.blocks.append(pa.concat_tables(ray.get(bundle.block_refs)))
        except Exception as error:  # noqa: BLE001  The main thread raises it.
            self.error = error
        self.ended.set()

    def finished_operators(self) -> int:
        return sum(operator.has_completed() for operator in self._operators())

    def resize(self, sizes: Sequence[int]) -> None:
        """Ray Data adds the actors at once, and releases each of those too many when it is idle."""
        for operator, size in zip(self._operators(), sizes, strict=False):
            (pool,) = operator.get_autoscaling_actor_pools()
            pool._config = replace(pool._config, min_size=size, initial_size=size, max_size=size)

    def stop(self) -> None:
        """Waits for the thread to end. If it outlived the session, its next call would start a Ray of Ray's making."""
        while self.is_alive():
            if self.executor and not self.ended.is_set():
                self.executor.shutdown(force=True)
            self.join(POLL_S)

    def _operators(self) -> list[Any]:
        return [
            each for each in (self.executor._topology if self.executor else ()) if each.get_autoscaling_actor_pools()
        ]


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
