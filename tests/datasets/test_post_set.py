import numpy as np
import pytest

import xpose_ray
from tests.helpers import build_inline, write_csv
from tests.stand_in import SMALL_TEXT_MODEL
from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.errors import ItemError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.shards import from_rows, to_rows
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


def post_set(location, overrides=()):
    workspace = open_workspace(location)
    return PostSet(workspace, load_config(None, overrides, workspace.manifest.settings)).with_evidence()


@pytest.mark.parametrize(
    ("view", "by_route"),
    [
        ({}, [2, 1]),
        ({"data.past_only": True}, [2, 0]),
        ({"data.past_only": True, "data.same_day_is_past": False}, [1, 0]),
    ],
)
def test_past_only_is_a_view_and_the_same_day_needs_a_setting(built_once, view, by_route):
    examples = post_set(built_once, view).examples(range(72))
    assert (examples.slots >= 0).sum(2).tolist() == [by_route] * 72


def test_the_xpose_preset_strips_urls_takes_the_first_image_and_does_not_normalise(built_once):
    posts = post_set(built_once)
    examples = posts.examples(range(72))
    assert len(np.unique(examples.text.round(3), axis=0)) == 6
    assert len(np.unique(examples.image.round(3), axis=0)) == 4
    assert abs(np.linalg.norm(examples.text[0]) - 1) > 0.1
    assert np.array_equal(examples.image_query, examples.image)
    assert posts.classes[1:] == posts.misleading == ["miscaptioned"]


@pytest.mark.slow
def test_evidence_in_another_space_is_reranked_by_the_posts_text_in_that_space(built):
    with pytest.raises(SetupError, match=r"no vector from sentence-transformers/all-MiniLM.*xpose embed"):
        post_set(built, {"encoder.evidence": SMALL_TEXT_MODEL}).examples([0])
    build_inline(built, {"encoder.evidence": SMALL_TEXT_MODEL})
    examples = post_set(built).examples(range(5))
    assert examples.widths == (256, 256, 384)
    assert np.array_equal(examples.image_query, examples.text_query)


def test_a_view_that_admits_what_the_build_skipped_names_the_build(built_once):
    with pytest.raises(SetupError, match=r"xpose build --set credibility\.enabled=false"):
        post_set(built_once, {"credibility.enabled": False})


def test_posts_that_are_not_built_are_refused(built, tmp_path):
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["text", "label"], ["New", "false"]), built)
    with pytest.raises(SetupError, match="1 post is not built yet"):
        post_set(built)


def test_evidence_whose_embedding_failed_is_left_out(built):
    posts = post_set(built)
    content, recipe = posts.evidence["p001"][0]["content_id"], posts.encoder.evidence.recipe
    failed = (Unit(digest(recipe, content), recipe, content), Outcome.failed(ItemError("not_finite")))
    posts.workspace.publish("999999", "embeddings", [failed])
    assert (post_set(built).examples([0, 1]).slots >= 0).sum((1, 2)).tolist() == [0, 3]


def test_streamed_rows_give_back_the_same_examples(built_once):
    posts = post_set(built_once)
    examples = posts.examples(range(7))
    again = from_rows(to_rows(examples), examples.widths)
    for name in vars(examples):
        assert np.array_equal(getattr(again, name), getattr(examples, name)), name


def test_one_column_needs_no_list(built_once):
    assert xpose_ray.read("posts", built_once, columns="label").column_names == ["label"]
