"""Adds a step to a user's own dataset, with the actors that suit the cluster. Ray Data runs it as it does any other."""

import math
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import ray.data
from ray.data import ActorPoolStrategy, Dataset

from xpose_ray.common.messenger import Messenger
from xpose_ray.errors import InputError
from xpose_ray.pipelines import cluster, placement
from xpose_ray.pipelines.job_commons import commons_for
from xpose_ray.pipelines.layout import Operator
from xpose_ray.pipelines.remote_coordinator import Life
from xpose_ray.pipelines.steps import Step
from xpose_ray.pipelines.streaming import on_actors
from xpose_ray.settings import Pool

__all__ = ["Dataset", "read_each", "through"]

# On one machine a pool's models get this share of the memory, since another step may follow.
MEMORY_SHARE = 0.5


def read_each(items: Sequence[Any], read: Callable[..., Iterable[pa.Table]], *arguments: Any) -> Dataset:
    """One task for each item."""

    def task(block: pa.Table) -> Iterable[pa.Table]:
        for item in block["item"].to_pylist():
            yield from read(pickle.loads(item), *arguments)

    task.__name__ = task.__qualname__ = read.__name__
    cluster.keep_session()
    blocks = ray.data.from_blocks([pa.table({"item": [pickle.dumps(item)]}) for item in items])
    return blocks.map_batches(task, batch_size=None, batch_format="pyarrow")


def through(dataset: Dataset, step: Step) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"{step.name} takes a Ray dataset, and not a {type(dataset).__name__}. See ray.data.from_items."
        )
    if isinstance(known := getattr(dataset.schema(fetch_if_missing=False), "base_schema", None), pa.Schema):
        step.check(known)
    if not (stage := step.stage):

        def task(block: pa.Table) -> pa.Table:
            return step(block)

        task.__name__ = task.__qualname__ = step.name
        return _in_batches(dataset, step).map_batches(
            task, batch_size=None, batch_format="pyarrow", udf_modifying_row_count=False
        )

    stage.check_setup()
    cluster.keep_session()
    placement.check_fit(stage.name, stage.pool, nodes := placement.capacity())
    pool, (cpus, gpus) = stage.pool, placement.totals(nodes)
    if pool.gpus and _held(dataset, "num_gpus") + pool.gpus * (pool.replicas or 1) > gpus:
        # The earlier steps would wait for ever for this one, and this one for their cards.
        dataset = dataset.materialize()
    if is_alone := [(group.count, group.autoscaled) for group in nodes] == [(1, False)]:
        pool = stage.pool = _on_one_machine(pool, step.useful_threads, nodes[0])
    at_once = Operator([stage], [stage], pool).groups_at_once if stage.is_io_bound else 1
    # Reads and writes need a free CPU. One machine's system shares the cores out better than reservations would.
    reserves = not (is_alone or pool.gpus) and _held(dataset, "num_cpus") + pool.cpus * (pool.replicas or 1) < cpus
    return on_actors(
        _in_batches(dataset, step),
        step.name,
        _StepActor,
        (step, commons_for(stage)),
        pool,
        reserves,
        min_size=pool.replicas or 1,
        max_size=pool.replicas or placement.room_for(pool, placement.worth_using(pool, nodes)),
        max_concurrent_calls_per_actor=at_once,
        # On one machine the first actor must leave blocks for the others. Elsewhere, a queue grows the pool.
        max_tasks_in_flight_per_actor=at_once if is_alone and not pool.gpus else None,
    )


class _StepActor:
    def __init__(self, step: Step, send: Callable[..., Any] | None) -> None:
        placement.hide_others_gpus()
        self._step, life = step, Life.of_this_actor(uuid.uuid4().hex, step.name)
        if send and step.stage:
            step.stage.shared = Messenger(lambda calls: send(life, calls), step.stage.message_gap_s)
        step.load()

    def __call__(self, block: pa.Table) -> pa.Table:
        return self._step(block)


def _in_batches(dataset: Dataset, step: Step) -> Dataset:
    """Ray Data sizes blocks by their bytes, so one can be hours of work for one worker while the others idle."""
    return dataset.repartition(target_num_rows_per_block=step.batch_size)


def _on_one_machine(pool: Pool, threads: int, node: placement.NodeGroup) -> Pool:
    """A pool on GPUs is left for Ray Data to grow, since a later step may need some of them."""
    if pool.gpus or pool.replicas:
        return pool
    room = replace(node, memory_gib=MEMORY_SHARE * node.memory_gib).room_for(pool)
    actors = min(room, math.ceil(node.cpus / threads))
    return pool.model_copy(update={"replicas": actors, "cpus": max(node.cpus // actors, pool.cpus)})


def _held(dataset: Dataset, resource: str) -> float:
    """By the smallest pools of actors that the dataset's operators can have, ours or the user's."""
    operators: Iterable[Any] = dataset._logical_plan.dag.post_order_iter()
    return sum(
        (operator.ray_remote_args.get(resource) or 0) * operator.compute.min_size
        for operator in operators
        if isinstance(getattr(operator, "compute", None), ActorPoolStrategy)
    )
