"""A trained detector as files: weights in safetensors, and a JSON card that says how to rebuild it."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from xpose_ray.detectors.base import Detector, make_detector
from xpose_ray.detectors.inputs import Widths
from xpose_ray.detectors.settings import DetectorSettings, TrentSettings
from xpose_ray.encoders.clip_weights import with_trained_activation
from xpose_ray.errors import SetupError
from xpose_ray.workspace.model_files import CARD, MODEL_FILES, MODEL_FORMAT_VERSION, WEIGHTS, damaged, parse_card

# The starts of the authors' parameter names, and ours for them.
AUTHORS_NAMES = {
    "txt_proj.": "project.text.",
    "img_proj.": "project.image.",
    "ev_proj.": "project.evidence.",
    "C_img_ev.": "blocks.image_evidence.",
    "C_txt_ev.": "blocks.text_evidence.",
    "C_img_txt.": "blocks.text_image.",
    "classifier.0.": "classifier.",
}


def model_files(model: Detector, card: dict[str, Any]) -> dict[str, bytes]:
    """By name, in the order of writing. The card needs `detector` (settings), `widths` and `classes` (names)."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    # With its defaults, so that a later change to one cannot alter this model.
    detector = DetectorSettings.model_validate(card["detector"]).chosen(with_defaults=True)
    card = {**card, "detector": detector, "format_version": MODEL_FORMAT_VERSION}
    text = json.dumps(card, indent=2, ensure_ascii=False)
    return {WEIGHTS: safetensors.torch.save(weights), CARD: f"{text}\n".encode()}


def load_model(files: Mapping[str, bytes], name: str = "The saved model") -> tuple[Detector, dict[str, Any]]:
    """The detector, on the CPU and in eval mode, and its card. Raises SetupError for damaged or newer files."""
    if missing := [file for file in MODEL_FILES if file not in files]:
        raise SetupError(f"{name} lacks {' and '.join(missing)}. Copy it again, or train it again.")
    card = parse_card(files[CARD], name)
    try:
        card = with_trained_activation(card)
        settings, widths = DetectorSettings.model_validate(card["detector"]), Widths(**card["widths"])
        return _with_weights(settings, widths, len(card["classes"]), safetensors.torch.load(files[WEIGHTS])), card
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise damaged(name, error) from error


def load_authors_checkpoint(file: Path, m: int) -> Detector:
    """TRENT from a safetensors or torch file under its authors' parameter names.

    Weights tell neither M nor the number of heads, which is taken to be the paper's 8.
    """
    try:
        weights = {_our_name(name): tensor for name, tensor in _read_state_dict(file).items()}
        widths = Widths(*(weights[f"project.{side}.weight"].shape[1] for side in Widths._fields))
        settings = DetectorSettings(m=m, trent=TrentSettings(width=len(weights["project.text.weight"])))
        classes = max(2, len(weights["classifier.weight"]))
        return _with_weights(settings, widths, classes, weights)
    except (OSError, EOFError, ValueError, LookupError, RuntimeError, SafetensorError, pickle.PickleError) as error:
        # Torch's own message would advise running the file's code.
        why = "it is not a file of plain tensors" if isinstance(error, pickle.PickleError) else repr(error)
        raise SetupError(f"{file} cannot be read as a checkpoint of the authors' TRENT: {why}") from error


def _read_state_dict(file: Path) -> Mapping[str, Tensor]:
    with file.open("rb") as stream:
        # Safetensors begins with eight bytes of length and then JSON.
        is_safetensors = stream.read(9)[8:] == b"{"
    saved = safetensors.torch.load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
    for candidate in (saved, *saved.values()) if isinstance(saved, Mapping) else ():
        if isinstance(candidate, Mapping) and "txt_proj.weight" in candidate:
            return candidate
    raise ValueError("it holds no parameter named txt_proj.weight")


def _our_name(name: str) -> str:
    for theirs, ours in AUTHORS_NAMES.items():
        if name.startswith(theirs):
            return ours + name.removeprefix(theirs)
    return name


def _with_weights(settings: DetectorSettings, widths: Widths, classes: int, weights: dict[str, Tensor]) -> Detector:
    model = make_detector(settings, widths, classes)
    model.load_state_dict(weights)
    return model.eval()
