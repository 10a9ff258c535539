"""Runs a stage's batches on Ray Data's actors, or in one task if there are too few to be worth an actor."""

import logging
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

import pyarrow as pa
import ray
import ray.cloudpickle
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from xpose_ray.engine.settings import RunSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import SetupError, XposeError
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.actors import FedActor, StageActor, do_small_stage
from xpose_ray.pipelines.coordinator import RemoteCoordinator, coordinator_host
from xpose_ray.settings import Pool
from xpose_ray.workspace.scratch import Spool
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit

# A stage with no more units than this many full batches takes less time than starting its actors would.
SMALL_STAGE_BATCHES = 2
# With this many batches for each actor, one more waits at the actor, which hides the scheduler's delay.
BATCHES_TO_QUEUE_ONE = 8
# The share of `run.resource_timeout_s` for which a stage waits to stream, before it settles for taking turns.
WAIT_TO_STREAM = 1 / 3

ACTOR_ENVIRONMENT = {
    # Libraries' own progress bars would bury the job's in a cluster's log.
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "GOMP_SPINCOUNT": os.environ["GOMP_SPINCOUNT"],
}


def check_fit(stages: Sequence[Stage]) -> None:
    nodes = placement.capacity()
    for stage in stages:
        placement.check_fit(stage.name, stage.pool, nodes)
    coordinator_host()  # It starts up while the first stage is planned.


def run_stage(
    stage: Stage,
    batches: Sequence[Sequence[Unit]],
    run_id: str,
    feeds: Stage | None,
    settings: RunSettings,
    timing: Timing | None = None,
) -> Iterator[int]:
    started, is_small = time.monotonic(), _is_small(stage.pool, batches)
    feeds, shares = (None, 1) if is_small else (feeds, len(batches))
    nodes = placement.capacity()
    pool, fed_pool = placement.sized_with_fed(stage.pool, feeds.pool if feeds else None, shares, nodes)
    if not (fed_pool and placement.room_comes([pool, fed_pool], WAIT_TO_STREAM * settings.resource_timeout_s)):
        pool, fed_pool, feeds = placement.sized(stage.pool, shares, nodes), None, None
        placement.wait_for_room(stage.name, [pool], settings.resource_timeout_s)

    spool = batches if isinstance(batches, Spool) else Spool(batches)
    try:
        with _coordinator(stage, run_id, spool, feeds) as coordinator:
            if is_small:
                _in_one_task(stage, run_id, coordinator, len(spool), pool, settings)
                yield sum(map(len, spool))
            else:
                configure_ray_data(settings)
                dataset = ray.data.from_blocks([pa.table({"number": [number]}) for number in range(len(spool))])
                in_flight = 2 if len(spool) >= BATCHES_TO_QUEUE_ONE * (pool.replicas or 1) else 1
                dataset = _through(dataset, StageActor, (stage, run_id, coordinator, feeds), pool, in_flight, settings)
                if feeds and fed_pool:
                    dataset = _through(dataset, FedActor, (feeds, run_id, coordinator), fed_pool, in_flight, settings)
                for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                    yield int(batch["done"].sum())
            if timing:
                timing.workers, working_s, busy_s, saving_s = coordinator.effort()
                timing.starting_s = time.monotonic() - started - working_s
                timing.busy_s, timing.saving_s = busy_s / timing.workers, saving_s / timing.workers
                timing.waiting_s = max(0, working_s - timing.busy_s - timing.saving_s)
    except (ExecutionTimeoutError, ray.exceptions.GetTimeoutError) as error:
        raise SetupError(
            f"{stage.name} finished no batch in {settings.stall_timeout_s:g} s: its nodes have gone, or it hangs. "
            "See `ray status`, or raise run.stall_timeout_s. The same command continues it."
        ) from error
    except ray.exceptions.RayError as error:
        raise _explained(stage, error) from error


def _is_small(pool: Pool, batches: Sequence[Sequence[Unit]]) -> bool:
    """Never one with a GPU, which a process gives back only by ending."""
    if pool.gpus or pool.replicas:
        return False
    return all(units <= SMALL_STAGE_BATCHES * pool.batch_size for units in accumulate(map(len, batches)))


@contextmanager
def _coordinator(
    stage: Stage, run_id: str, batches: Spool[Sequence[Unit]], feeds: Stage | None
) -> Iterator[RemoteCoordinator]:
    coordinator = RemoteCoordinator(stage, run_id, batches, feeds)
    try:
        yield coordinator
    finally:
        # After a failure, Ray Data's actors hold their CPUs and GPUs for as long as anyone keeps the exception.
        with suppress(ray.exceptions.RayError):
            for actor in coordinator.close():
                ray.kill(actor)


def _in_one_task(
    stage: Stage, run_id: str, coordinator: RemoteCoordinator, batches: int, pool: Pool, settings: RunSettings
) -> None:
    options = {"num_cpus": pool.cpus, "max_retries": settings.max_batch_retries}
    task = ray.remote(do_small_stage).options(runtime_env={"env_vars": ACTOR_ENVIRONMENT}, **options)
    # As bytes, since Ray would hold on to the stage, and so its model, until the task has returned.
    done = task.remote(ray.cloudpickle.dumps(stage), run_id, coordinator, batches)
    try:
        ray.get(done, timeout=settings.stall_timeout_s * batches)
    except (ray.exceptions.GetTimeoutError, KeyboardInterrupt):
        # Not in a `finally`: cancelling a task just as it ends can abort the driver.
        ray.cancel(done, force=True)
        raise


def configure_ray_data(settings: RunSettings) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.raise_original_map_exception = True
    context.execution_no_progress_timeout_s = settings.stall_timeout_s
    # A failure reaches the user as one message; Ray Data would also log it, with a trace, several times.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # The limit on retries has no named parameter yet, which is why pyproject.toml holds Ray below 2.64.
    warnings.filterwarnings("ignore", message="`ray_remote_args` is deprecated")


def _through(
    dataset: ray.data.Dataset,
    actor: type,
    arguments: tuple[Any, ...],
    pool: Pool,
    in_flight: int,
    settings: RunSettings,
) -> ray.data.Dataset:
    return dataset.map_batches(
        actor,
        fn_constructor_args=arguments,
        # A row stands for a batch of ours. Ray Data refuses None for a pool with GPUs.
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(
            min_size=1, initial_size=pool.replicas, max_size=pool.replicas, max_tasks_in_flight_per_actor=in_flight
        ),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        # Ray Data's default is "for ever". An actor's restarts stay so, since one may live through many lost nodes.
        max_task_retries=settings.max_batch_retries,
        runtime_env={"env_vars": ACTOR_ENVIRONMENT},
    )


def _explained(stage: Stage, error: BaseException) -> BaseException:
    link: BaseException | None = error
    while link is not None:
        # Ray wraps each error of the chain, and keeps the original as `cause`.
        if isinstance(original := getattr(link, "cause", link), XposeError):
            return SetupError(f"{stage.name}: {original}")
        link = link.__cause__
    return SetupError(f"{stage.name} stopped; finished work is kept, and the same command continues it.\n{error}")
