"""Which CLIP weights are meant, and what they were trained with. Their tensors do not tell GELU from QuickGELU."""

import difflib
import json
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.encoders.settings import RANDOM_WEIGHTS, SIGLIP_2, SIGLIP_2_REPOSITORY, ClipModel
from xpose_ray.errors import SetupError

CONFIG_FILE = "open_clip_config.json"
GELU, QUICK_GELU = "-gelu", "-quickgelu"
# The one architecture that open_clip always builds with QuickGELU, though its name does not say so.
ALWAYS_QUICK_GELU = "roberta-ViT-B-32"
USUAL_PREPROCESSING = {
    "mean": [0.48145466, 0.4578275, 0.40821073],
    "std": [0.26862954, 0.26130258, 0.27577711],
    "interpolation": "bicubic",
    "resize_mode": "shortest",
}


@dataclass(frozen=True)
class Training:
    quick_gelu: bool
    preprocessing: dict[str, Any] = field(default_factory=dict)
    """Only what differs from open_clip's defaults."""


def base_architecture(architecture: str) -> str:
    """Without the activation, which may follow any of open_clip's names."""
    return architecture.removesuffix(GELU).removesuffix(QUICK_GELU)


def training_of(architecture: str, file: Path, setting: str = "encoder.clip") -> Training:
    """From the architecture's name or the config beside the file. Raises SetupError if neither says, or they differ."""
    base = base_architecture(architecture)
    if architecture == ALWAYS_QUICK_GELU + GELU:
        raise SetupError(f"{setting}.architecture: open_clip has {base} only with QuickGELU.")
    if architecture.endswith(GELU):
        return Training(quick_gelu=False)
    described = _described_beside(file)
    if _names_quick_gelu(architecture):
        if described and not described.quick_gelu:
            raise SetupError(
                f"{setting}.architecture is {architecture}, but the {CONFIG_FILE} beside {file} says that those "
                f"weights use GELU. Name {base}{GELU}, or move that config away if it is not theirs."
            )
        return described or Training(quick_gelu=True)
    if not described:
        raise SetupError(
            f"{setting}.weights: {file} does not say which activation it was trained with, and the wrong one gives "
            f"wrong vectors. Put the model's {CONFIG_FILE} beside it, or set {setting}.architecture to "
            f"{base}{QUICK_GELU} (as for OpenAI's and MetaCLIP's weights) or {base}{GELU} (as for LAION-2B's)."
        )
    return described


def pin_clip(clip: ClipModel, pins: ModelPins, setting: str) -> ClipModel:
    name = f"open_clip:{clip.architecture}/{clip.weights}@{clip.revision}"
    if name not in pins.revisions and (repository := _repository_of(clip, setting)):
        pins.revisions[name] = pins.revision(repository, clip.revision, f"{setting}.weights", CONFIG_FILE)
    if name in pins.revisions:
        return clip.model_copy(update={"revision": pins.revisions[name]})
    if clip.weights == RANDOM_WEIGHTS:
        return clip
    import open_clip

    file = Path(clip.weights).expanduser().absolute()
    if not file.is_file():
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(clip.architecture))
        raise SetupError(f"{setting}.weights: {clip.weights} is neither a file nor one of the tags {tags}.")
    # The name goes into recipes, and keeps the two kinds of vectors apart by saying so if it means QuickGELU.
    is_unsaid = training_of(clip.architecture, file, setting).quick_gelu and not _names_quick_gelu(clip.architecture)
    return clip.model_copy(update={"architecture": clip.architecture + QUICK_GELU * is_unsaid, "weights": str(file)})


def _repository_of(clip: ClipModel, setting: str) -> str | None:
    """None unless the weights are a pretrained tag."""
    # Asking open_clip imports torch, which would hold up every first build with the default encoder by seconds.
    if (clip.architecture, clip.weights) == (SIGLIP_2.architecture, SIGLIP_2.weights):
        return SIGLIP_2_REPOSITORY
    import open_clip

    if base_architecture(clip.architecture) not in open_clip.list_models():
        nearest = difflib.get_close_matches(clip.architecture, open_clip.list_models(), cutoff=0)[0]
        raise SetupError(f"{setting}.architecture: open_clip has no {clip.architecture}. Did you mean {nearest}?")
    tag = open_clip.get_pretrained_cfg(clip.architecture, clip.weights)
    return tag["hf_hub"].rpartition("/")[0] if tag else None


def with_trained_activation(card: dict[str, Any]) -> dict[str, Any]:
    """A saved model must go on getting the vectors that it learnt from, even if GELU was wrong for those weights."""
    card = deepcopy(card)
    encoder = card.get("settings", {}).get("encoder", {})
    if encoder.get("kind") == "open_clip" and (tower := card.get("encoder", {}).get("image")):
        _keep_gelu(encoder["clip"], tower["encoder"].partition("/")[0])
    for section in card["detector"].values():
        for model in section.values() if isinstance(section, dict) else ():
            if isinstance(model, dict) and {"architecture", "weights"} <= model.keys():
                _keep_gelu(model, model["architecture"])
    return card


def _keep_gelu(clip: dict[str, Any], pinned: str) -> None:
    file = Path(clip["weights"]).expanduser()
    if file.is_file() and not _names_quick_gelu(pinned):
        described = _described_beside(file)
        if not described or described.quick_gelu:
            clip["architecture"] = base_architecture(pinned) + GELU


def _names_quick_gelu(architecture: str) -> bool:
    return architecture.endswith(QUICK_GELU) or architecture == ALWAYS_QUICK_GELU


def _described_beside(file: Path) -> Training | None:
    if not (config_file := file.with_name(CONFIG_FILE)).is_file():
        return None
    try:
        config = json.loads(config_file.read_bytes())
        given = USUAL_PREPROCESSING | config.get("preprocess_cfg", {})
        unusual = {name: given[name] for name, usual in USUAL_PREPROCESSING.items() if given[name] not in (usual, None)}
        return Training(bool(config["model_cfg"].get("quick_gelu")), unusual)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SetupError(f"{config_file} is not an open_clip config ({error!r}). Mend it, or move it away.") from error
