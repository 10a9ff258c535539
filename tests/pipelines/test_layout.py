from types import SimpleNamespace

import pytest

from xpose_ray.pipelines.layout import lay_out
from xpose_ray.pipelines.placement import NodeGroup
from xpose_ray.settings import Pool

pytestmark = pytest.mark.quick


def stage(name, seconds, **pool):
    return SimpleNamespace(name=name, seconds_per_post=seconds, pool=Pool(**pool), is_io_bound=False)


def like_the_gpu_preset(**of_excerpts):
    return [
        stage("claims", 0.33, gpus=1, cpus=2),
        stage("search", 0.05, batch_size=8),
        stage("fetch", 1.1),
        stage("excerpts", 2, gpus=1, cpus=2, **of_excerpts),
        stage("stances", 0.05, gpus=0.25),
        stage("embeddings", 0.01, gpus=0.25),
    ]


def replicas(stages, nodes, first=0, posts=10**6):
    operators = lay_out(stages, stages[first:], posts, nodes)
    assert [each for operator in operators for each in operator.stages] == stages
    return {operator.name: operator.pool.replicas for operator in operators}


def test_on_one_gpu_models_take_turns_while_search_and_fetch_run_ahead():
    stages, nodes = like_the_gpu_preset(), [NodeGroup(1, cpus=8, gpus=1)]
    assert replicas(stages, nodes) == {"claims": 1, "search+fetch": 6}
    assert replicas(stages, nodes, first=3) == {"excerpts": 1}
    assert replicas(stages, nodes, first=4) == {"stances+embeddings": 2}


def test_on_many_gpus_all_stages_stream_with_cards_in_proportion_to_their_work():
    nodes = [NodeGroup(2, cpus=32, gpus=8), NodeGroup(4, cpus=16, gpus=0)]
    shares = replicas(like_the_gpu_preset(), nodes)
    assert shares == {"claims": 2, "search+fetch": 97, "excerpts": 13, "stances+embeddings": 1}


def test_models_that_would_leave_cards_idle_take_turns_though_they_fit():
    assert replicas(like_the_gpu_preset(), [NodeGroup(1, cpus=8, gpus=2)]) == {"claims": 2, "search+fetch": 4}


def test_set_replicas_are_kept_and_no_gpu_node_is_started_for_its_cpus():
    nodes = [NodeGroup(8, cpus=32, gpus=1, autoscaled=True), NodeGroup(1, cpus=4, gpus=0)]
    shares = replicas(like_the_gpu_preset(replicas=6), nodes)
    assert (shares["excerpts"], shares["search+fetch"]) == (6, 4)


def test_on_a_laptop_each_actor_does_every_stage_and_memory_limits_their_number():
    stages = [stage("a", 1, memory_gib=4, batch_size=16), stage("b", 1, memory_gib=3)]
    (operator,) = lay_out(stages, stages, 1000, [NodeGroup(1, cpus=8, gpus=0, memory_gib=12)])
    assert (operator.name, operator.pool.replicas, operator.pool.cpus, operator.pool.batch_size) == ("a+b", 2, 4, 16)


def test_a_few_posts_get_no_more_actors_than_they_have_groups():
    assert set(replicas(like_the_gpu_preset(), [NodeGroup(2, cpus=64, gpus=8)], posts=8).values()) == {1}
