import os
import subprocess
import sys
import threading
import weakref
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import picture
from xpose_ray import SetupError
from xpose_ray.common.images import load_image
from xpose_ray.common.linear import Int8Linear, has_onednn, quantize_linears
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.encoders import pooled_transformer
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.clip import ClipTowers, training_conditions
from xpose_ray.encoders.settings import ClipModel, EncoderSettings, ImageModel, TextModel
from xpose_ray.encoders.towers import IMAGES_AT_ONCE, TowerSpec, load_model, resolve_encoder

TEXTS = ["A flood", "", "word " * 200, "洪水淹没了老城区", "The bridge opened to traffic on Saturday morning."]
IMAGES = [load_image(picture(seed)) for seed in range(3)]
SMALL_CLIP = ClipModel(architecture="ViT-S-32-alt", weights="random")


def cosines(first, second):
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


@given(st.lists(st.integers(1, 600), min_size=1, max_size=60))
def test_batching_by_length_keeps_the_order(lengths):
    assert embed_by_length(lengths, lambda rows: np.array(rows)).tolist() == list(range(len(lengths)))


@cache
def plain_clip_vectors():
    import open_clip

    torch.manual_seed(0)
    model, _, transform = open_clip.create_model_and_transforms(SMALL_CLIP.architecture)
    with torch.inference_mode():
        texts = model.eval().encode_text(open_clip.tokenize(TEXTS))
        return np.concatenate([texts, model.encode_image(torch.stack(list(map(transform, IMAGES))))])


@pytest.mark.parametrize(("precision", "least_cosine"), [("fp32", 0.999999), ("auto", 0.999), ("int8", 0.99)])
def test_the_towers_give_open_clips_vectors(precision, least_cosine, monkeypatch):
    monkeypatch.setattr(pooled_transformer, "CPU_TOKENS_AT_ONCE", 100)
    towers = ClipTowers(SMALL_CLIP.model_copy(update={"precision": precision}))
    vectors = np.concatenate([towers.embed_texts(TEXTS), towers.embed_pixels(list(map(towers.preprocess, IMAGES)))])
    assert cosines(vectors, plain_clip_vectors()).min() > least_cosine


@pytest.mark.parametrize(("role", "model"), [("post_text", "text"), ("image", "image")])
@pytest.mark.slow
def test_int8_keeps_a_trained_models_vectors_close_whatever_the_batch(role, model):
    def embedder(precision):
        settings = EncoderSettings(kind="pair", **{model: {"precision": precision}})
        tower = resolve_encoder(settings, ModelPins({})).roles[role]
        loaded = load_model(tower.model)
        return lambda inputs: tower.embed(loaded, inputs if model == "text" else list(map(loaded.preprocess, inputs)))

    inputs, rounded = TEXTS if model == "text" else IMAGES, embedder("int8")
    together = rounded(inputs)
    assert 0.9 < cosines(together, embedder("fp32")(inputs)).min() < 0.99999
    assert cosines(together[:1], rounded(inputs[:1])).min() > 0.999


@pytest.mark.slow
def test_int8_sums_do_not_overflow_on_a_cpu_without_vnni():
    script = """if True:
        import torch
        from xpose_ray.common.linear import Int8Linear
        print(Int8Linear(torch.ones(64, 64), None)(torch.ones(8, 64)).mean().item())"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert float(printed) == pytest.approx(64)


@pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="int8 needs an x86 CPU")
def test_a_quantised_model_lets_its_float_weights_go_and_can_still_read_them():
    model = torch.nn.Sequential(torch.nn.Linear(130, 70))
    original, kept = model[0].weight.detach().clone(), weakref.ref(model[0].weight)
    quantize_linears(model)
    assert kept() is None
    assert torch.allclose(model[0].weight, original, atol=original.abs().max() / 100)


def test_int8_is_refused_off_the_cpu():
    with pytest.raises(SetupError, match="needs an x86 CPU"):
        Int8Linear(torch.ones(4, 4, device="meta"), None)


def test_only_int8_changes_a_recipe():
    pins = ModelPins({TextModel().model: "a", ImageModel().model: "b"})

    def recipes(precision):
        chosen = {"precision": precision}
        pair = resolve_encoder(EncoderSettings(kind="pair", text=chosen, image=chosen), pins)
        clip = resolve_encoder(EncoderSettings(kind="open_clip", clip=SMALL_CLIP.model_copy(update=chosen)), pins)
        return [tower.recipe[:8] for tower in (pair.post_text, pair.image, clip.image)]

    # Stored workspaces hold these.
    assert recipes("auto") == recipes("fp32") == ["5ec78eca", "1f38daa5", "8761b335"]
    assert not set(recipes("int8")) & set(recipes("auto"))


def test_the_next_images_are_decoded_while_the_model_works():
    count, last_read = IMAGES_AT_ONCE + 1, threading.Event()

    def read(blob):
        if blob == str(count - 1):
            last_read.set()
        return [int(blob)]

    def embed_pixels(pixels):
        assert last_read.wait(5)
        return np.array(pixels)

    loaded = SimpleNamespace(preprocess=list, embed_pixels=embed_pixels)
    vectors = TowerSpec(None, "image", "", "", False).embed_images(loaded, list(map(str, range(count))), read)
    assert np.concatenate(vectors).tolist() == list(range(count))


def test_openai_weights_get_quickgelu_under_the_plain_name():
    import open_clip

    assert not training_conditions(ClipModel(weights="laion2b_s32b_b82k"))["force_quick_gelu"]
    model, _, _ = open_clip.create_model_and_transforms("ViT-S-32-alt", **training_conditions(ClipModel()))
    assert type(model.transformer.resblocks[0].mlp.gelu).__name__ == "QuickGELU"


def test_a_texts_vector_does_not_depend_on_its_batch():
    tower = resolve_encoder(EncoderSettings(kind="pair"), ModelPins({})).post_text
    model = load_model(tower.model)
    together = tower.embed(model, TEXTS)
    assert cosines(together, np.concatenate([tower.embed(model, [text]) for text in TEXTS])).min() > 0.999
    assert np.linalg.norm(together, axis=1) == pytest.approx(1)


def test_an_encoder_says_whether_its_towers_share_a_space():
    assert resolve_encoder(EncoderSettings(kind="open_clip", clip=SMALL_CLIP), ModelPins({})).shares_space
    assert not resolve_encoder(EncoderSettings(kind="pair"), ModelPins({})).shares_space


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
