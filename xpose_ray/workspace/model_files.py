"""The files of a saved model, and the list of a workspace's, which needs no torch."""

import logging
import math
from statistics import fmean
from typing import Any

from xpose_ray.errors import SetupError
from xpose_ray.workspace import migrations
from xpose_ray.workspace.manifest import read_versioned
from xpose_ray.workspace.workspace import Workspace

MODEL_FORMAT_VERSION = 1
WEIGHTS = "model.safetensors"
CARD = "model.json"
# In the order of writing: a model exists once its card does.
MODEL_FILES = (WEIGHTS, CARD)
# Luck passes this once in 200 tries. It is strict because training keeps the best of many epochs on the same posts.
STANDARD_ERRORS = 2.58

logger = logging.getLogger(__name__)


def parse_card(data: bytes, name: str) -> dict[str, Any]:
    """Raises SetupError for a damaged one, or one of a newer release."""
    try:
        return migrations.of_model(read_versioned(data, name, MODEL_FORMAT_VERSION))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(name, error) from error


def damaged(name: str, error: Exception) -> SetupError:
    return SetupError(f"{name} is damaged ({error!r}). Copy it again, or train it again.")


def model_names(workspace: Workspace) -> list[str]:
    folders = (info.base_name for info in workspace.store.list("models") if not info.is_file)
    return [name for name in folders if workspace.store.exists(f"models/{name}/{CARD}")]


def model_cards(workspace: Workspace) -> dict[str, dict[str, Any]]:
    return {name: parse_card(workspace.store.read(f"models/{name}/{CARD}"), name) for name in model_names(workspace)}


def short_id(content_id: str) -> str:
    """Small enough for a model's file to list a million."""
    return content_id[:10]


def list_models(workspace: Workspace, skip_unreadable: bool = False) -> dict[str, dict[str, Any]]:
    """A few facts about each, by name, newest first. Which is the newest is not known if one is skipped."""
    models = {}
    for name in model_names(workspace):
        data = workspace.store.read(f"models/{name}/{CARD}")
        try:
            models[name] = _facts(data, f"{workspace.location}/models/{name}")
        except SetupError as error:
            if not skip_unreadable:
                raise
            logger.warning("%s", error)
    return dict(sorted(models.items(), key=lambda item: item[1]["trained_at"])[::-1])


def beats_guessing(card: dict[str, Any]) -> bool:
    """Whether its score on validation is more than luck can give.

    With C classes, no way of answering that ignores the post can expect a macro-F1 above 1/C. That covers always
    answering the majority class, and also guessing at random, whose macro-F1 is the higher of the two.
    """
    f1_per_class, posts = card["scores"]["validation"]["f1_per_class"], card["data"]["posts"]["validation"]
    chance = 1 / len(f1_per_class)
    return fmean(f1_per_class) / 100 > chance + STANDARD_ERRORS * math.sqrt(chance * (1 - chance) / posts)


def _facts(data: bytes, location: str) -> dict[str, Any]:
    card = parse_card(data, location)
    try:
        return {
            "detector": card["detector"]["name"],
            "trained_at": card["trained_at"],
            "reads_evidence": card.get("reads_evidence", True),
            "beats_guessing": beats_guessing(card),
            "macro_f1": {split: scores["macro_f1"] for split, scores in card["scores"].items()},
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise damaged(location, error) from error
