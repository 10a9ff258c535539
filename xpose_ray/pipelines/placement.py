"""How many actors of a pool fit in what the cluster has or its autoscaler can add."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import ray
import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from ray.util.placement_group import placement_group, remove_placement_group

from xpose_ray.common.plain_text import counted
from xpose_ray.errors import SetupError
from xpose_ray.pipelines import cluster
from xpose_ray.settings import Pool

NODES_VARIABLE = "XPOSE_NODES"
NODES_EXAMPLE = '[{"count": 8, "cpus": 16, "gpus": 0}]'
THREAD_COUNTS = (8, 4, 2)


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class NodeGroup:
    count: int
    cpus: float
    gpus: float
    memory_gib: float = math.inf
    autoscaled: bool = False
    """Whether these nodes are started, and paid for, because an actor waits for them."""

    @classmethod
    def of(cls, count: int, resources: Mapping[str, float], autoscaled: bool = False) -> "NodeGroup":
        memory = resources.get("memory") or math.inf
        return cls(count, resources.get("CPU", 0), resources.get("GPU", 0), memory / 2**30, autoscaled)

    def room_for(self, pool: Pool) -> int:
        """Actors on each node."""
        by_gpus = self.gpus / pool.gpus if pool.gpus else math.inf
        # The memory figure is an estimate, so it limits a pool and never refuses one.
        return int(min(self.cpus / pool.cpus, by_gpus, max(1, self.memory_gib / pool.memory_gib)) + 1e-9)


def capacity() -> list[NodeGroup]:
    """The most that the cluster can be. Ray does not tell a job what its autoscaler may add."""
    # The launcher leaves its config on the head. A Ray that a command started for itself is not that cluster.
    declared = [] if cluster.is_own() else stated_nodes() or launcher_nodes(Path.home() / cluster.LAUNCHER_CONFIG)
    return declared or [NodeGroup.of(1, node["Resources"]) for node in ray.nodes() if node["Alive"]]


def stated_nodes() -> list[NodeGroup]:
    try:
        groups = TypeAdapter(list[NodeGroup]).validate_json(os.environ.get(NODES_VARIABLE) or "[]")
    except ValidationError as error:
        raise SetupError(f"{NODES_VARIABLE} must be JSON such as {NODES_EXAMPLE}. {error}") from error
    return [replace(group, autoscaled=True) for group in groups]


def launcher_nodes(file: Path) -> list[NodeGroup]:
    """None if the launcher cannot know the workers' sizes, as with machines that are listed by address."""
    config = (yaml.safe_load(file.read_bytes()) if file.is_file() else None) or {}
    groups = []
    for name, kind in config.get("available_node_types", {}).items():
        if "CPU" not in kind.get("resources", {}):
            return []
        is_head = name == config.get("head_node_type")
        workers = kind.get("max_workers", 0 if is_head else config.get("max_workers", 0))
        groups.append(NodeGroup.of(workers + is_head, kind["resources"], autoscaled=not is_head))
    return groups


def room_for(pool: Pool, nodes: Sequence[NodeGroup]) -> int:
    return sum(group.count * group.room_for(pool) for group in nodes)


def totals(nodes: Sequence[NodeGroup]) -> tuple[float, float]:
    """The CPUs and the GPUs."""
    return sum(group.count * group.cpus for group in nodes), sum(group.count * group.gpus for group in nodes)


def check_fit(name: str, pool: Pool, nodes: Sequence[NodeGroup], settings: str | None = None) -> None:
    settings = settings or f"{name}.pool.replicas, .cpus or .gpus"
    wanted, room = pool.replicas or 1, room_for(pool, nodes)
    if room < wanted:
        cpus, gpus = totals(nodes)
        raise SetupError(
            f"{name} needs {counted(wanted, 'actor')} of {pool.cpus:g} CPU and {pool.gpus:g} GPU each, and only {room} "
            f"fit: the cluster has at most {cpus:g} CPU and {gpus:g} GPU. Lower {settings}, "
            f"{'use --config cpu, ' if pool.gpus and not gpus else ''}or add a node."
            + ("" if cluster.is_own() else f" Nodes that an autoscaler can add count if {NODES_VARIABLE} lists them.")
        )


def worth_using(pool: Pool, nodes: Sequence[NodeGroup]) -> Sequence[NodeGroup]:
    """No GPU node is started for the sake of its CPUs."""
    cheap = [group for group in nodes if not (group.gpus and group.autoscaled)]
    return cheap if room_for(pool, cheap) else nodes


def sized(pool: Pool, batches: int, nodes: Sequence[NodeGroup]) -> Pool:
    """The pool as it will run. When there is too little work to fill the CPUs, each actor gets more of them."""
    nodes = worth_using(pool, nodes)
    replicas = min(pool.replicas or room_for(pool, nodes), batches)
    wider = [] if pool.replicas or pool.gpus else [cpus for cpus in THREAD_COUNTS if cpus > pool.cpus]
    roomy = (cpus for cpus in wider if room_for(pool.model_copy(update={"cpus": cpus}), nodes) >= replicas)
    return pool.model_copy(update={"replicas": replicas, "cpus": next(roomy, pool.cpus)})


def room_comes(pools: Sequence[Pool], timeout_s: float) -> bool:
    """Waits until one actor of each pool could start. Asking is what makes an autoscaler add the nodes."""
    group = placement_group([{"CPU": pool.cpus, **({"GPU": pool.gpus} if pool.gpus else {})} for pool in pools])
    try:
        return bool(group.wait(math.ceil(timeout_s)))
    finally:
        remove_placement_group(group)


def wait_for_room(name: str, pools: Sequence[Pool], timeout_s: float) -> None:
    if not room_comes(pools, timeout_s):
        raise SetupError(
            f"After {timeout_s:g} s the cluster has no room for {name}: other jobs hold it, or new nodes did not "
            "come. See `ray status`, or raise run.resource_timeout_s."
        )


def hide_others_gpus() -> None:
    """Ray shows all of a node's GPUs to a worker that it gave none, where a model would crowd out their owner's."""
    if not ray.get_gpu_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
