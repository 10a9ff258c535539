"""CLIP weights from a file get the activation that they were trained with, or are refused."""

import json

import open_clip
import pytest
import torch
from safetensors.torch import save_file

from xpose_ray import SetupError
from xpose_ray.common.model_pins import ModelPins, files_digest
from xpose_ray.encoders.clip import create_clip, training_conditions
from xpose_ray.encoders.clip_weights import CONFIG_FILE, with_trained_activation
from xpose_ray.encoders.settings import ClipModel, EncoderSettings
from xpose_ray.encoders.towers import resolve_encoder
from xpose_ray.workspace.keys import digest

TINY = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16},
    "text_cfg": {"context_length": 8, "vocab_size": 32, "width": 32, "heads": 2, "layers": 1},
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "tiny", TINY)
    save_file(open_clip.CLIP(**TINY).state_dict(), tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


def describe(file, quick_gelu, **preprocessing):
    if quick_gelu is not None:
        config = {"model_cfg": TINY | ({"quick_gelu": True} if quick_gelu else {}), "preprocess_cfg": preprocessing}
        file.with_name(CONFIG_FILE).write_text(json.dumps(config))


def tower(architecture, file):
    settings = EncoderSettings(kind="open_clip", clip={"architecture": architecture, "weights": str(file)})
    return resolve_encoder(settings, ModelPins({})).image


@pytest.mark.parametrize(
    ("architecture", "described", "quick_gelu"),
    [("tiny", True, True), ("tiny", False, False), ("tiny-quickgelu", None, True), ("tiny-gelu", None, False)],
)
def test_the_same_weights_give_the_same_vector(file, architecture, described, quick_gelu):
    describe(file, described)
    original, tokens = open_clip.CLIP(**TINY, quick_gelu=quick_gelu), torch.arange(8)[None]
    open_clip.load_checkpoint(original, str(file))
    spec = tower(architecture, file)
    assert torch.equal(create_clip(spec.model, torch.float32)[0].encode_text(tokens), original.encode_text(tokens))
    # These are the spaces under which vectors of each activation have always been stored.
    assert spec.space == digest("tiny-quickgelu" if quick_gelu else "tiny", files_digest(file), None)


def test_an_unknown_or_disputed_activation_is_refused(file):
    with pytest.raises(SetupError, match=r"tiny-quickgelu .* or tiny-gelu"):
        create_clip(ClipModel(architecture="tiny", weights=str(file)), torch.float32)
    with pytest.raises(SetupError, match=r"encoder\.clip\.architecture"):
        tower("tiny", file)
    describe(file, False)
    with pytest.raises(SetupError, match="those weights use GELU"):
        tower("tiny-quickgelu", file)


def test_the_configs_preprocessing_is_used_and_has_vectors_of_its_own(file):
    describe(file, False, mean=[0.5] * 3)
    assert training_conditions(tower("tiny", file).model)["image_mean"] == [0.5] * 3
    assert tower("tiny", file).recipe != tower("tiny-gelu", file).recipe


@pytest.mark.parametrize(
    ("pinned", "described", "used"),
    [
        ("tiny", None, "tiny"),
        ("tiny", True, "tiny"),
        ("tiny", False, "tiny"),
        ("tiny-quickgelu", True, "tiny-quickgelu"),
    ],
)
def test_a_saved_model_keeps_the_activation_that_it_was_trained_with(file, pinned, described, used):
    describe(file, described)
    card = with_trained_activation(
        {
            "settings": {"encoder": {"kind": "open_clip", "clip": {"architecture": "tiny", "weights": str(file)}}},
            "encoder": {"image": {"encoder": f"{pinned}/{file.name}"}},
            "detector": {"name": "clip", "clip": {"encoder": {"architecture": pinned, "weights": str(file)}}},
        }
    )
    for clip in (card["settings"]["encoder"]["clip"], card["detector"]["clip"]["encoder"]):
        assert tower(clip["architecture"], file).space == digest(used, files_digest(file), None)
