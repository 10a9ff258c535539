"""Which stages share an actor, which run at the same time, and how the cluster is shared out between them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xpose_ray.engine.stage import Stage
from xpose_ray.pipelines.placement import NodeGroup, room_for, sized
from xpose_ray.settings import Pool

# What every stage's `memory_gib` includes for the process itself, and stages that share one need only once.
PROCESS_GIB = 1
# Models run side by side only if that keeps this share of the GPUs working. Otherwise taking turns ends sooner.
LEAST_GPU_USE = 0.7
# A group waits for its slowest site or reply, so others must be there to use the time.
GROUPS_WITH_IO = 8
# One is planned and one saved while the card works on a third.
GROUPS_ON_A_GPU = 3
# A short build is cut finer than its batches, so that its actors finish together.
GROUPS_PER_ACTOR, SMALLEST_GROUP = 8, 4


@dataclass(frozen=True)
class Operator:
    """One step of the dataset: a pool of actors that take each group through some consecutive stages."""

    stages: Sequence[Stage]
    working: Sequence[Stage]
    """The others are only planned. A post that needs work in one of them waits for a later turn."""
    pool: Pool
    """Once laid out, its `batch_size` is the number of posts in a group, which is the same for every operator."""

    @property
    def name(self) -> str:
        return "+".join(stage.name for stage in self.working) or "planning"

    @property
    def seconds_per_post(self) -> float:
        return sum(stage.seconds_per_post for stage in self.working)

    @property
    def groups_at_once(self) -> int:
        if any(stage.is_io_bound for stage in self.working):
            return GROUPS_WITH_IO
        return GROUPS_ON_A_GPU if self.pool.gpus else 1


def lay_out(stages: Sequence[Stage], wanted: Sequence[Stage], posts: int, nodes: Sequence[NodeGroup]) -> list[Operator]:
    """The operators of one turn, in which as many of the first `wanted` stages work as suit the cluster."""
    operators = _fitting(stages, wanted, posts, nodes)
    size, actors = _smallest_batch(operators), max(operator.pool.replicas or 1 for operator in operators)
    if actors > 1:
        size = min(size, max(SMALLEST_GROUP, math.ceil(posts / (GROUPS_PER_ACTOR * actors))))
    return [replace(operator, pool=operator.pool.model_copy(update={"batch_size": size})) for operator in operators]


def _smallest_batch(operators: Sequence[Operator]) -> int:
    return min(operator.pool.batch_size for operator in operators)


def _fitting(
    stages: Sequence[Stage], wanted: Sequence[Stage], posts: int, nodes: Sequence[NodeGroup]
) -> list[Operator]:
    for count in range(len(wanted), 0, -1):
        operators = _fused(stages, wanted[:count])
        if len(operators) > 1 and (shared := _shared_out(operators, posts, nodes)):
            return shared
        if len(operators) == 1 and (count == 1 or room_for(operators[0].pool, nodes)):
            return [_alone(operators[0], posts, nodes)]
    return [_alone(Operator(stages, [], Pool(batch_size=1024)), posts, nodes)]


def _fused(stages: Sequence[Stage], working: Sequence[Stage]) -> list[Operator]:
    """Neighbours share actors if both run on CPUs, or both on a part of a card. Then no core waits for a stage."""

    def kind(stage: Stage) -> object:
        return stage.name if stage.pool.replicas or stage.pool.gpus >= 1 else bool(stage.pool.gpus)

    runs = [list(run) for _, run in groupby(working, kind)]
    runs = [part for run in runs for part in ([[s] for s in run] if sum(s.pool.gpus for s in run) > 1 else [run])]
    starts = [0, *(stages.index(run[0]) for run in runs[1:]), len(stages)]
    return [Operator(stages[starts[n] : starts[n + 1]], run, _pool_for(run)) for n, run in enumerate(runs)]


def _pool_for(stages: Sequence[Stage]) -> Pool:
    pools = [stage.pool for stage in stages]
    return Pool(
        replicas=pools[0].replicas,
        cpus=max(pool.cpus for pool in pools),
        gpus=sum(pool.gpus for pool in pools),
        memory_gib=PROCESS_GIB + sum(max(pool.memory_gib - PROCESS_GIB, 0) for pool in pools),
        batch_size=min(pool.batch_size for pool in pools),
    )


def _alone(operator: Operator, posts: int, nodes: Sequence[NodeGroup]) -> Operator:
    return replace(operator, pool=sized(operator.pool, math.ceil(posts / operator.pool.batch_size), nodes))


def _shared_out(operators: Sequence[Operator], posts: int, nodes: Sequence[NodeGroup]) -> list[Operator] | None:
    """Each gets the actors that it must have, and then the slowest gets one more for as long as there is room."""
    room, replicas = _Room(nodes), [operator.pool.replicas or 1 for operator in operators]
    on_gpus = [n for n, operator in enumerate(operators) if operator.pool.gpus]
    on_cpus = [n for n in range(len(operators)) if n not in on_gpus]
    if not all(room.take(operators[n].pool, must=True) for n in on_gpus + on_cpus for _ in range(replicas[n])):
        return None

    def seconds(number: int) -> float:
        return operators[number].seconds_per_post / replicas[number]

    for numbers in (on_gpus, on_cpus):
        growing = [n for n in numbers if not operators[n].pool.replicas]
        while growing and room.take(operators[slowest := max(growing, key=seconds)].pool):
            replicas[slowest] += 1
    if len(on_gpus) > 1 and not all(operators[n].pool.replicas for n in on_gpus):
        used = sum(operators[n].seconds_per_post * operators[n].pool.gpus for n in on_gpus) / max(map(seconds, on_gpus))
        if used < LEAST_GPU_USE * sum(group.count * group.gpus for group in nodes):
            return None
    groups = math.ceil(posts / _smallest_batch(operators))
    pools = (
        each.pool.model_copy(update={"replicas": min(n, groups)}) for each, n in zip(operators, replicas, strict=True)
    )
    return [replace(operator, pool=pool) for operator, pool in zip(operators, pools, strict=True)]


class _Room:
    """What each node has left. Nodes without GPUs fill first."""

    def __init__(self, nodes: Sequence[NodeGroup]) -> None:
        self._left = [
            replace(group, count=1) for group in sorted(nodes, key=lambda g: g.gpus) for _ in range(group.count)
        ]
        self._paid_for_gpus = [bool(node.gpus and node.autoscaled) for node in self._left]

    def take(self, pool: Pool, must: bool = False) -> bool:
        for number in self._with_room(pool):
            node = self._left[number]
            # No GPU node is started for the sake of its CPUs, and the memory figure is an estimate that refuses nobody.
            if must or (node.memory_gib >= pool.memory_gib and (pool.gpus or not self._paid_for_gpus[number])):
                self._left[number] = NodeGroup(
                    1, node.cpus - pool.cpus, node.gpus - pool.gpus, node.memory_gib - pool.memory_gib
                )
                return True
        return False

    def _with_room(self, pool: Pool) -> Iterator[int]:
        return (number for number, node in enumerate(self._left) if node.cpus >= pool.cpus and node.room_for(pool))
