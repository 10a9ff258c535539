import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from tests.detectors.generated import WIDTHS, generate, small
from xpose_ray.detectors.base import make_detector
from xpose_ray.errors import SetupError
from xpose_ray.training.batches import predict
from xpose_ray.training.saved_model import load_authors_checkpoint, load_model, model_files

AUTHORS = Path(__file__).parents[1] / "detectors" / "reference" / "weights.safetensors"


def saved(fast=True):
    settings = small({"fast": fast, "dropout": 0.5}, m=2)
    torch.manual_seed(0)
    model = make_detector(settings, WIDTHS, 3)
    card = {"detector": settings.model_dump(mode="json"), "widths": WIDTHS._asdict(), "classes": ["真", "b", "c"]}
    return model, card, model_files(model, card)


def test_a_reloaded_model_predicts_the_same():
    model, card, files = saved()
    loaded, loaded_card = load_model(files)
    assert loaded_card == {**card, "format_version": 1}
    assert not loaded.training
    assert np.array_equal(predict(loaded, generate()), predict(model, generate()))


def test_both_forms_save_the_same_weights():
    assert saved(fast=True)[2]["model.safetensors"] == saved(fast=False)[2]["model.safetensors"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2, "detector": {"name": "future"}}, "Upgrade"),
        ({"format_version": None}, "damaged"),
        ({"classes": ["a", "b"]}, "damaged"),
        ({"widths": {"text": 6}}, "damaged"),
        ({"detector": {"m": -1}}, "damaged"),
    ],
)
def test_a_newer_or_wrong_card_is_refused(change, message):
    files = saved()[2]
    files["model.json"] = json.dumps(json.loads(files["model.json"]) | change).encode()
    with pytest.raises(SetupError, match=message):
        load_model(files)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_refused(name):
    files = saved()[2]
    with pytest.raises(SetupError, match="damaged"):
        load_model({**files, name: files[name][:-20]})
    del files[name]
    with pytest.raises(SetupError, match=f"lacks {name}"):
        load_model(files)


@pytest.mark.parametrize("wrap", [lambda state: state, lambda state: {"epoch": 3, "model_state_dict": state}])
def test_reads_the_authors_torch_files(tmp_path, wrap):
    torch.save(wrap(safetensors.torch.load_file(AUTHORS)), tmp_path / "trent.pt")
    model = load_authors_checkpoint(tmp_path / "trent.pt", m=3)
    assert (model.spec.settings.m, model.spec.settings.trent.width, model.spec.widths) == (3, 32, (24, 24, 24))
    torch.testing.assert_close(model.state_dict(), load_authors_checkpoint(AUTHORS, m=3).state_dict())


@pytest.mark.parametrize(
    "write",
    [
        lambda file: None,
        lambda file: file.write_bytes(b""),
        lambda file: file.write_text("not a checkpoint"),
        lambda file: file.write_bytes(AUTHORS.read_bytes()[:5000]),
        lambda file: torch.save({"other.weight": torch.ones(1)}, file),
        lambda file: torch.save({"txt_proj.weight": torch.ones(8, 8)}, file),
        lambda file: torch.save({**safetensors.torch.load_file(AUTHORS), "object": Path()}, file),
    ],
    ids=["absent", "empty", "text", "cut", "another model", "incomplete", "pickled object"],
)
def test_anything_else_is_refused_by_name(tmp_path, write):
    write(tmp_path / "trent.pt")
    with pytest.raises(SetupError, match=r"trent\.pt cannot be read"):
        load_authors_checkpoint(tmp_path / "trent.pt", m=3)
