"""Trained models: saved in the workspace with what they were trained on, and applied to posts."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from xpose_ray.config import Config
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.experiments.sweep import Candidate
from xpose_ray.experiments.trials import MODEL_FILES
from xpose_ray.training.loop import predict
from xpose_ray.training.metrics import scores
from xpose_ray.training.saved_model import load_authors_checkpoint, load_model, model_files
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.store import Store, resolve

if TYPE_CHECKING:
    from xpose_ray.detectors.base import Detector

POSTS_AT_ONCE = 8192
RECORDED_SECTIONS = {"claims", "search", "fetch", "credibility", "excerpts", "encoder", "data", "detector", "train"}


@dataclass(frozen=True)
class Model:
    name: str
    location: str
    detector: "Detector"
    card: dict[str, Any]

    def probabilities(self, posts: PostSet, rows: Sequence[int]) -> np.ndarray:
        """[rows, classes]. Raises SetupError if the posts were embedded by another encoder than the model's."""
        for role, recorded in self.card.get("encoder", {}).items():
            if (tower := posts.encoder.roles[role]).recipe != recorded["recipe"]:
                raise SetupError(
                    f"The model {self.name} takes its {role} vectors from {recorded['encoder']}, and the `encoder` "
                    f"settings give other ones, from {tower.name}."
                )
        settings, widths = DetectorSettings(**self.card["detector"]), tuple(self.card["widths"].values())
        chunks = []
        for chunk in posts.chunks(rows, POSTS_AT_ONCE):
            if chunk.widths != widths:
                raise SetupError(f"The model {self.name} takes vectors of widths {widths}, not {tuple(chunk.widths)}.")
            chunks.append(predict(self.detector, chunk, settings))
        return np.concatenate(chunks)

    def settings(self) -> dict[str, Any]:
        """Those under which it was trained, as far as they decide what it sees."""
        return {
            name: self.card["settings"][name] for name in ("encoder", "data", "credibility") if "settings" in self.card
        }


def check_name(name: str | None) -> None:
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise SetupError(f"{name!r} cannot name a model. Use letters, digits, dots and dashes.")


def trained_model(posts: PostSet, chosen: Candidate, name: str = "") -> Model:
    trial = chosen.trial
    card = {
        "recipe": trial.recipe,
        "detector": trial.detector.model_dump(mode="json"),
        "widths": posts.widths._asdict(),
        "settings": chosen.config.model_dump(mode="json", include=RECORDED_SECTIONS),
        **posts.describe(),
    }
    return Model(name or f"{trial.detector.name}-{trial.recipe[:8]}", "", trial.load_model(), card)


def save_model(posts: PostSet, chosen: Candidate, name: str | None) -> Model:
    """Scores the trial's model, on test for the first time, and keeps it under `models/`."""
    result = chosen.trial.result()
    if result is None or result.score is None:
        raise SetupError("Training diverged before its first epoch ended. Lower train.learning_rate.")
    model = trained_model(posts, chosen, name or "")
    splits = {split: posts.rows[split] for split in ("validation", "test") if posts.rows[split]}
    card = model.card | {
        "trained_at": datetime.now(UTC).isoformat(),
        "epochs": result.epochs,
        "best_epoch": result.best_epoch,
        "scores": {
            split: scores(posts.labels[rows], model.probabilities(posts, rows).argmax(1), len(posts.classes))
            for split, rows in splits.items()
        },
    }
    files = model_files(model.detector, card)
    for file in MODEL_FILES:
        posts.workspace.store.write(f"models/{model.name}/{file}", files[file])
    return Model(model.name, f"{posts.workspace.location}/models/{model.name}", model.detector, card)


def open_model(workspace: Workspace, name: str | Path, config: Config) -> Model:
    """By its name in the workspace, `latest`, a model's folder, or a checkpoint file of TRENT's authors."""
    store = workspace.store
    names = [info.base_name for info in store.list("models") if store.exists(f"models/{info.base_name}/model.json")]
    if name == "latest" and names:
        name = max(names, key=lambda each: json.loads(store.read(f"models/{each}/model.json"))["trained_at"])
    folder = Store(store.filesystem, store.path(f"models/{name}")) if name in names else Store(*resolve(name))
    if name not in names and Path(name).is_file():
        detector, settings, widths = load_authors_checkpoint(Path(name))
        # The authors' files do not record M.
        settings = settings.model_copy(update={"m": config.detector.m})
        card = {"detector": settings.model_dump(), "widths": widths._asdict()}
        return Model(Path(name).stem, str(name), detector, card)
    if not all(map(folder.exists, MODEL_FILES)):
        raise SetupError(
            f"There is no model {name}. The workspace has: {', '.join(names) or 'none; run `xpose train`'}."
        )
    detector, card = load_model({file: folder.read(file) for file in MODEL_FILES})
    return Model(folder.root.rpartition("/")[2], folder.root, detector, card)
