from types import SimpleNamespace

import pytest

from xpose_ray.pipelines.layout import lay_out, rebalanced
from xpose_ray.pipelines.placement import NodeGroup
from xpose_ray.settings import Pool

pytestmark = pytest.mark.quick


MEASURED = {"claims": 0.33, "search+fetch": 1.1, "excerpts": 2, "stances+embeddings": 0.06}


def stage(name, **pool):
    return SimpleNamespace(name=name, pool=Pool(**pool), is_io_bound=False)


def like_the_gpu_preset(**of_excerpts):
    return [
        stage("claims", gpus=1, cpus=2),
        stage("search", batch_size=8),
        stage("fetch"),
        stage("excerpts", gpus=1, cpus=2, **of_excerpts),
        stage("stances", gpus=0.25),
        stage("embeddings", gpus=0.25),
    ]


def replicas(stages, nodes, first=0, posts=10**6, measures=()):
    operators = lay_out(stages, stages[first:], posts, nodes)
    assert [each for operator in operators for each in operator.stages] == stages
    for measured in measures:
        operators = rebalanced(operators, measured, nodes)
    return {operator.name: operator.actors for operator in operators}


def test_on_one_gpu_models_run_in_phases_while_search_and_fetch_run_ahead():
    stages, nodes = like_the_gpu_preset(), [NodeGroup(1, cpus=8, gpus=1)]
    assert replicas(stages, nodes) == {"claims": 1, "search+fetch": 6}
    assert replicas(stages, nodes, first=3) == {"excerpts": 1}
    assert replicas(stages, nodes, first=4) == {"stances+embeddings": 2}


SIXTEEN_CARDS = [NodeGroup(2, cpus=32, gpus=8), NodeGroup(4, cpus=16, gpus=0)]


def cards(*measures):
    shares = replicas(like_the_gpu_preset(), SIXTEEN_CARDS, measures=measures)
    return [shares[name] for name in ("claims", "excerpts", "stances+embeddings")]


def test_on_many_gpus_all_stages_stream_and_the_cards_follow_the_measured_rates():
    assert cards() == cards({"claims": 0.33}) == [1, 1, 1]
    assert cards(MEASURED) == [2, 13, 1]
    assert cards(MEASURED | {"claims": 2, "excerpts": 0.33}) == [13, 2, 1]


def test_a_model_is_moved_only_for_a_clear_gain():
    assert cards(MEASURED, MEASURED | {"claims": 0.36}) == [2, 13, 1]
    assert cards(MEASURED, MEASURED | {"claims": 1}) == [5, 10, 1]
    assert cards(dict.fromkeys(MEASURED, 0)) == [1, 1, 1]


def test_pools_shrink_to_the_nodes_that_are_left_and_grow_when_they_return():
    stages, one_lost = like_the_gpu_preset(), [NodeGroup(1, cpus=32, gpus=8), SIXTEEN_CARDS[1]]
    operators, excerpts = lay_out(stages, stages, 10**6, SIXTEEN_CARDS), []
    for nodes in (SIXTEEN_CARDS, one_lost, SIXTEEN_CARDS):
        operators = rebalanced(operators, MEASURED, nodes)
        excerpts += [operator.actors for operator in operators if operator.name == "excerpts"]
    assert excerpts == [13, 6, 13]


@pytest.mark.parametrize(("count", "together"), [(2, 1), (3, 2), (4, 2), (5, 3), (6, 3), (7, 4)])
def test_how_many_models_run_side_by_side(count, together):
    stages = like_the_gpu_preset()
    stages.insert(-2, stage("second_reader", gpus=1, cpus=2))
    assert len(replicas(stages, [NodeGroup(1, cpus=32, gpus=count)])) - 1 == together


def test_models_that_would_leave_cards_idle_run_in_phases_though_they_fit():
    assert replicas(like_the_gpu_preset(), [NodeGroup(1, cpus=8, gpus=2)]) == {"claims": 2, "search+fetch": 4}


def test_set_replicas_are_kept_and_no_gpu_node_is_started_for_its_cpus():
    nodes = [NodeGroup(8, cpus=32, gpus=1, autoscaled=True), NodeGroup(1, cpus=4, gpus=0)]
    shares = replicas(like_the_gpu_preset(replicas=6), nodes)
    assert (shares["excerpts"], shares["search+fetch"]) == (6, 4)


def test_on_a_laptop_each_actor_does_every_stage_and_memory_limits_their_number():
    stages = [stage("a", memory_gib=4, batch_size=16), stage("b", memory_gib=3)]
    (operator,) = lay_out(stages, stages, 1000, [NodeGroup(1, cpus=8, gpus=0, memory_gib=12)])
    assert (operator.name, operator.pool.replicas, operator.pool.cpus, operator.pool.batch_size) == ("a+b", 2, 4, 16)


def test_a_few_posts_get_no_more_actors_than_they_have_groups():
    assert set(replicas(like_the_gpu_preset(), [NodeGroup(2, cpus=64, gpus=8)], posts=8).values()) == {1}
