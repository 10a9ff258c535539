"""What a command would find where it runs: this machine, or each node of the cluster that it would join."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import psutil
import ray
from ray._private.utils import get_num_cpus
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xpose_ray.errors import SetupError
from xpose_ray.pipelines.cluster import has_cluster, ray_session
from xpose_ray.pipelines.placement import NodeGroup, capacity
from xpose_ray.workspace.outages import without_waiting
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.workspace import require_visible

NODE_TIMEOUT_S = 60


@dataclass(frozen=True)
class Site:
    name: str
    nodes: list[NodeGroup]
    faults: list[str]
    """What single nodes lack."""


def inspect_site(address: str | None, variables: Sequence[str], store: Store | None) -> Site:
    """Starts no Ray. Raises SetupError if the cluster does not answer."""
    if not has_cluster(address):
        return _this_machine()
    with ray_session(address):
        asked = {
            node["NodeManagerHostname"] + f" ({node['NodeID'][:8]})": ray.remote(_faults)
            .options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False))
            .remote(variables, store)
            for node in ray.nodes()
            if node["Alive"]
        }
        faults = [f"Node {name}: {fault}" for name, answer in asked.items() for fault in _answer(answer)]
        return Site(f"the cluster at {ray.get_runtime_context().gcs_address}", capacity(), faults)


def _this_machine() -> Site:
    import torch

    # By torch, which does not count a card that its build or the driver cannot use.
    cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    names = "".join(f", {card.name} with {card.total_memory / 2**30:.0f} GiB" for card in cards)
    memory_gib = psutil.virtual_memory().total / 2**30
    return Site(f"this machine{names}", [NodeGroup(1, get_num_cpus(), len(cards), memory_gib)], [])


def _faults(variables: Sequence[str], store: Store | None) -> list[str]:
    faults = [f"{name} is not set. Export it before Ray starts there." for name in variables if not os.getenv(name)]
    try:
        if store:
            with without_waiting():
                require_visible(store)
    except SetupError as error:
        faults.append(str(error))
    return faults


def _answer(task: ray.ObjectRef) -> list[str]:
    try:
        return list(ray.get(task, timeout=NODE_TIMEOUT_S))
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        return [f"it cannot run this program ({cause}). Install the same xpose-ray on every node."]
