"""Runs a stage's batches on Ray Data."""

import logging
import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xpose_ray.config import RunSettings
from xpose_ray.errors import SetupError, XposeError
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.actors import FedActor, Ledger, StageActor
from xpose_ray.settings import Pool
from xpose_ray.stages.base import Stage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.workspace.units import Unit

ACTOR_ENVIRONMENT = {
    # Libraries' own progress bars would bury the job's in a cluster's log.
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    # Threads that spin while they wait make a model several times slower once anything else wants a core.
    "GOMP_SPINCOUNT": "3000",
}


def check_fit(stages: Sequence[Stage]) -> None:
    nodes = placement.capacity()
    for stage in stages:
        placement.check_fit(stage.name, stage.pool, nodes)


def run_stage(
    stage: Stage, batches: Sequence[Sequence[Unit]], run_id: str, feeds: EmbeddingsStage | None, settings: RunSettings
) -> Iterator[int]:
    nodes = placement.capacity()
    pool = placement.sized(stage.pool, len(batches), nodes)
    fed_pool = feeds.pool.model_copy(update={"replicas": feeds.pool.replicas or 1}) if feeds else None
    if not (fed_pool and placement.fit_together(pool, fed_pool, nodes)):
        feeds = fed_pool = None
    placement.wait_for_room(stage.name, [pool, fed_pool] if fed_pool else [pool], settings.resource_timeout_s)

    ledger = _start_ledger(stage, run_id, feeds)
    try:
        configure_ray_data(settings)
        dataset = ray.data.from_blocks([pa.table({"units": [pickle.dumps(batch)]}) for batch in batches])
        dataset = _through(dataset, StageActor, (stage, run_id, ledger, feeds), pool, settings)
        if feeds and fed_pool:
            dataset = _through(dataset, FedActor, (feeds, run_id, ledger), fed_pool, settings)
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
            yield int(batch["done"].sum())
    except ray.exceptions.RayError as error:
        raise _explained(stage, error) from error
    finally:
        _end_actors(ledger)


def _end_actors(ledger: Any) -> None:
    """After a failure, Ray Data's actors hold their CPUs and GPUs for as long as anyone keeps the exception."""
    with suppress(ray.exceptions.RayError):
        for actor in [*ray.get(ledger.actors.remote()), ledger]:
            ray.kill(actor)


def _start_ledger(stage: Stage, run_id: str, feeds: EmbeddingsStage | None) -> Any:
    query = "SELECT DISTINCT key FROM stored_outcomes WHERE stage = 'embeddings'"
    embedded = feeds.workspace.query(query)["key"].to_pylist() if feeds else []
    # Beside the driver, whose node the job cannot outlive anyway.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Ledger).options(num_cpus=0, scheduling_strategy=here).remote(embedded, stage, run_id)


def configure_ray_data(settings: RunSettings) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.raise_original_map_exception = True
    context.execution_no_progress_timeout_s = settings.stall_timeout_s
    # A failure reaches the user as one message; Ray Data would also log it, with a trace, several times.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # The limits on restarts have no named parameter yet, which is why pyproject.toml holds Ray below 2.64.
    warnings.filterwarnings("ignore", message="`ray_remote_args` is deprecated")


def _through(
    dataset: ray.data.Dataset, actor: type, arguments: tuple[Any, ...], pool: Pool, settings: RunSettings
) -> ray.data.Dataset:
    return dataset.map_batches(
        actor,
        fn_constructor_args=arguments,
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(
            min_size=1, initial_size=pool.replicas, max_size=pool.replicas, max_tasks_in_flight_per_actor=1
        ),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        # Ray Data's default for both is "for ever".
        max_restarts=settings.max_actor_restarts,
        max_task_retries=settings.max_actor_restarts,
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
