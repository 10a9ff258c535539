import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from xpose_ray import SetupError
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.clip import ClipTowers, training_conditions
from xpose_ray.encoders.settings import ClipModel, EncoderSettings
from xpose_ray.encoders.towers import load_model, resolve_encoder
from xpose_ray.models import ModelPins

TEXTS = ["A flood", "", "word " * 200, "洪水淹没了老城区", "The bridge opened to traffic on Saturday morning."]
SMALL_CLIP = ClipModel(architecture="ViT-S-32-alt", weights="random")


def cosines(first, second):
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


@given(st.lists(st.integers(1, 600), min_size=1, max_size=60))
def test_batching_by_length_keeps_the_order(lengths):
    assert embed_by_length(lengths, lambda rows: np.array(rows)).tolist() == list(range(len(lengths)))


def test_cutting_the_padding_leaves_clips_vectors_as_they_are():
    import open_clip

    towers = ClipTowers(SMALL_CLIP)
    with torch.inference_mode():
        plain = towers.model.encode_text(open_clip.tokenize(TEXTS)).float().numpy()
    assert cosines(towers.embed_texts(TEXTS), plain).min() > 0.999
    assert np.array_equal(ClipTowers(SMALL_CLIP).embed_texts(TEXTS), towers.embed_texts(TEXTS))


def test_openai_weights_get_quickgelu_under_the_plain_name():
    import open_clip

    assert not training_conditions(ClipModel(weights="laion2b_s32b_b82k"))["force_quick_gelu"]
    model, _, _ = open_clip.create_model_and_transforms("ViT-S-32-alt", **training_conditions(ClipModel()))
    assert type(model.transformer.resblocks[0].mlp.gelu).__name__ == "QuickGELU"


def test_a_texts_vector_does_not_depend_on_its_batch():
    tower = resolve_encoder(EncoderSettings(), ModelPins({})).post_text
    model = load_model(tower.model)
    together = tower.embed(model, TEXTS)
    assert cosines(together, np.concatenate([tower.embed(model, [text]) for text in TEXTS])).min() > 0.999
    assert np.linalg.norm(together, axis=1) == pytest.approx(1)


def test_an_encoder_says_whether_its_towers_share_a_space():
    assert resolve_encoder(EncoderSettings(kind="open_clip", clip=SMALL_CLIP), ModelPins({})).shares_space
    assert not resolve_encoder(EncoderSettings(), ModelPins({})).shares_space


def test_a_local_models_recipe_follows_its_content_and_not_its_path(tmp_path):
    def recipe(folder, content):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "model.safetensors").write_bytes(content)
        settings = EncoderSettings(text={"model": str(tmp_path / folder)})
        return resolve_encoder(settings, ModelPins({})).post_text.recipe

    assert recipe("a", b"one") == recipe("b", b"one") != recipe("c", b"two")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text": {"model": "./absent"}}, r"encoder\.text\.model: there is no folder"),
        ({"kind": "open_clip", "clip": {"architecture": "ViT-L/14"}}, "Did you mean ViT-L-14"),
        ({"kind": "open_clip", "clip": {"weights": "open-ai"}}, "neither a file nor one of the tags .*openai"),
    ],
)
def test_a_missing_model_is_named(settings, message):
    with pytest.raises(SetupError, match=message):
        resolve_encoder(EncoderSettings(**settings), ModelPins({}))
