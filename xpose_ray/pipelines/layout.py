"""Which stages share an actor, which run at the same time, and how the cluster is shared out between them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xpose_ray.engine.stage import Stage
from xpose_ray.pipelines.placement import NodeGroup, room_for, sized
from xpose_ray.settings import Pool

# What every stage's `memory_gib` includes for the process itself, and stages that share one need only once.
PROCESS_GIB = 1
# Moving an actor means loading a model, so pools change only if the slowest would then take this share of its time.
WORTH_MOVING = 0.85
# A group waits for its slowest site or reply, so others must be there to use the time.
GROUPS_WITH_IO = 8
# One is planned, and one is saved or waits for another actor's units, while a third is computed.
GROUPS_THAT_COMPUTE = 3
# One keeps a card busy while another is planned or saved. More would only wait there while other cards run dry.
GROUPS_ON_A_GPU = 2
# A short build is cut finer than its batches, so that its actors finish together.
GROUPS_PER_ACTOR, SMALLEST_GROUP = 8, 4


@dataclass(frozen=True)
class Operator:
    """One step of the dataset: a pool of actors that take each group through some consecutive stages."""

    stages: Sequence[Stage]
    working: Sequence[Stage]
    """The others are only planned. A post that needs work in one of them waits for a later phase."""
    pool: Pool
    """Once laid out, its `batch_size` is the number of posts in a group, which is the same for every operator."""
    actors: int = 1
    most_actors: int = 1
    """How many it may come to have."""

    @property
    def name(self) -> str:
        return "+".join(stage.name for stage in self.working) or "planning"

    @property
    def groups_at_once(self) -> int:
        if self.pool.gpus:
            return GROUPS_ON_A_GPU
        return GROUPS_WITH_IO if any(stage.is_io_bound for stage in self.working) else GROUPS_THAT_COMPUTE


def lay_out(stages: Sequence[Stage], wanted: Sequence[Stage], posts: int, nodes: Sequence[NodeGroup]) -> list[Operator]:
    """The operators of one phase, in which as many of the first `wanted` stages work as suit the cluster."""
    operators = _fitting(stages, wanted, posts, nodes)
    size, actors = _smallest_batch(operators), max(operator.most_actors for operator in operators)
    if actors > 1:
        size = min(size, max(SMALLEST_GROUP, math.ceil(posts / (GROUPS_PER_ACTOR * actors))))
    return [replace(operator, pool=operator.pool.model_copy(update={"batch_size": size})) for operator in operators]


def rebalanced(
    operators: Sequence[Operator], measured: Mapping[str, float], nodes: Sequence[NodeGroup]
) -> list[Operator]:
    """With actors in proportion to the seconds that a post takes in each, once all of those are known."""
    sizes, is_known = [each.actors for each in operators], all(each.name in measured for each in operators)
    seconds = [measured[each.name] if is_known else 0 for each in operators]
    best = _shares(operators, seconds, nodes) or sizes
    if not _Room(nodes).takes_all(operators, sizes):
        # A node is gone, and a later pool may have no actor until an earlier one gives up some of its own.
        sizes = best

    def slowest(sizes: Sequence[int], among: Sequence[int]) -> float:
        return max((seconds[n] / sizes[n] for n in among), default=0)

    on_gpus, on_cpus = _by_kind(operators)
    for kind in (on_gpus, on_cpus):
        # The CPUs need only keep up with the cards.
        if slowest(best, [*on_gpus, *kind]) < WORTH_MOVING * slowest(sizes, kind):
            sizes = [best[n] if n in kind else size for n, size in enumerate(sizes)]
    return [replace(operator, actors=size) for operator, size in zip(operators, sizes, strict=True)]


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
    pool = sized(operator.pool, math.ceil(posts / operator.pool.batch_size), nodes)
    return replace(operator, pool=pool, actors=pool.replicas or 1, most_actors=pool.replicas or 1)


def _shared_out(operators: Sequence[Operator], posts: int, nodes: Sequence[NodeGroup]) -> list[Operator] | None:
    """As they start, before any rate is known. Models that compete for cards get one actor each, and then grow."""
    groups = math.ceil(posts / _smallest_batch(operators))
    operators = [replace(each, most_actors=min(each.pool.replicas or groups, groups)) for each in operators]
    on_gpus = [operator for operator in operators if operator.pool.gpus]
    competing = [operator for operator in on_gpus if not operator.pool.replicas]
    # Were one model to have all the work, the cards of the others would idle. They must be fewer than half.
    cards = sum(math.ceil(operator.pool.gpus) for operator in on_gpus)
    if competing and len(on_gpus) > 1 and sum(group.count * group.gpus for group in nodes) < 2 * cards - 1:
        return None
    if not (equal := _shares(operators, [1] * len(operators), nodes)):
        return None
    laid_out = []
    for number, operator in enumerate(operators):
        most = _shares(operators, [float(n == number) for n in range(len(operators))], nodes) or equal
        actors = 1 if len(competing) > 1 and operator in competing else equal[number]
        laid_out.append(replace(operator, actors=actors, most_actors=max(most[number], actors)))
    return laid_out


def _by_kind(operators: Sequence[Operator]) -> tuple[list[int], list[int]]:
    on_gpus = [n for n, operator in enumerate(operators) if operator.pool.gpus]
    return on_gpus, [n for n in range(len(operators)) if n not in on_gpus]


def _shares(operators: Sequence[Operator], seconds: Sequence[float], nodes: Sequence[NodeGroup]) -> list[int] | None:
    """Each gets the actors that it must have, and then the slowest gets one more for as long as there is room."""
    room, sizes = _Room(nodes), [each.most_actors if each.pool.replicas else 1 for each in operators]
    if not room.takes_all(operators, sizes):
        return None
    for kind in _by_kind(operators):
        while growing := [n for n in kind if sizes[n] < operators[n].most_actors and seconds[n]]:
            if not room.take(operators[slowest := max(growing, key=lambda n: seconds[n] / sizes[n])].pool):
                break
            sizes[slowest] += 1
    return sizes


class _Room:
    """What each node has left. Nodes without GPUs fill first."""

    def __init__(self, nodes: Sequence[NodeGroup]) -> None:
        self._left = [group for group in sorted(nodes, key=lambda group: group.gpus) for _ in range(group.count)]
        self._paid_for_gpus = [bool(node.gpus and node.autoscaled) for node in self._left]

    def takes_all(self, operators: Sequence[Operator], sizes: Sequence[int]) -> bool:
        in_order = (n for kind in _by_kind(operators) for n in kind)
        return all(self.take(operators[n].pool, must=True) for n in in_order for _ in range(sizes[n]))

    def take(self, pool: Pool, must: bool = False) -> bool:
        for number, node in enumerate(self._left):
            # No GPU node is started for the sake of its CPUs, and the memory figure is an estimate that refuses nobody.
            suits = must or (node.memory_gib >= pool.memory_gib and (pool.gpus or not self._paid_for_gpus[number]))
            if suits and node.cpus >= pool.cpus and node.room_for(pool):
                cpus, gpus, memory_gib = node.cpus - pool.cpus, node.gpus - pool.gpus, node.memory_gib - pool.memory_gib
                self._left[number] = replace(node, cpus=cpus, gpus=gpus, memory_gib=memory_gib)
                return True
        return False
