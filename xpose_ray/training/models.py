"""Trained models: saved in the workspace with what they were trained on, and applied to posts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from xpose_ray.config import Config
from xpose_ray.config.loading import require_trusted_paths
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import NO_IMAGES_WIDTH, PostSet
from xpose_ray.detectors.base import Detector
from xpose_ray.detectors.inputs import Reads
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.training.batches import predict
from xpose_ray.training.calibration import Calibration, fit_calibration
from xpose_ray.training.metrics import scores
from xpose_ray.training.saved_model import load_authors_checkpoint, load_model, model_files
from xpose_ray.training.sweep import Candidate
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.model_files import CARD, MODEL_FILES, list_models, model_names, parse_card, short_id
from xpose_ray.workspace.store import Store, resolve

LATEST = "latest"
ZERO_SHOT = "zero-shot"
RECORDED_SECTIONS = {
    *("claims", "search", "fetch", "credibility", "excerpts", "captions", "visual_evidence"),
    *("image_text", "stances", "encoder", "data", "detector", "train"),
}


@dataclass(frozen=True)
class Model:
    name: str
    location: str
    detector: Detector
    card: dict[str, Any]

    @property
    def detector_settings(self) -> DetectorSettings:
        return self.detector.spec.settings

    @property
    def reads(self) -> Reads | None:
        """None if it reads the workspace's evidence."""
        return self.detector.reads(self.detector_settings)

    def inputs(self, posts: PostSet, rows: Sequence[int]) -> Iterator[Examples]:
        """Raises SetupError if the posts were embedded by another encoder than the model's."""
        posts = inputs_for(posts, self.detector_settings)
        for role, recorded in self.card.get("encoder", {}).items():
            if (tower := posts.towers[role]).recipe != recorded["recipe"]:
                raise SetupError(
                    f"The model {self.name} takes its {role} vectors from {recorded['encoder']}, and the `encoder` "
                    f"settings give other ones, from {tower.name}."
                )
        if self.detector_settings.m_visual and not posts.config.visual_evidence.enabled:
            raise SetupError(f"The model {self.name} reads visual evidence. Set visual_evidence.enabled=true.")
        widths = self.detector.spec.widths
        for chunk in posts.to_score(rows):
            if not chunk.has_image.any() or widths.image == NO_IMAGES_WIDTH:
                # Where no post has an image, there is no width to go by.
                blank = np.zeros((len(chunk), widths.image), np.float32)
                chunk = replace(chunk, image=blank, has_image=np.zeros(len(chunk), bool))
            if widths.image == NO_IMAGES_WIDTH:
                chunk = replace(chunk, visual=None, visual_comparable_with_texts=False)
            if chunk.widths != widths:
                raise SetupError(f"The model {self.name} takes vectors of {widths}, not of {chunk.widths}.")
            yield chunk

    def predict(self, examples: Examples) -> np.ndarray:
        return predict(self.detector, examples)

    def probabilities(self, posts: PostSet, rows: Sequence[int]) -> np.ndarray:
        """[rows, classes], as the detector gives them. Scores go by these, as in the papers."""
        return np.concatenate([self.predict(chunk) for chunk in self.inputs(posts, rows)])

    def calibrate(self, probabilities: np.ndarray) -> np.ndarray:
        """Verdicts go by these."""
        fitted = self.card.get("calibration")
        return Calibration(**fitted)(probabilities) if fitted else probabilities.astype(np.float64)

    def misleading_share(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, np.isin(self.card["classes"], self.card["misleading"])].sum(axis=1)

    def settings(self) -> dict[str, Any]:
        """Those under which it was trained, as far as they decide what it sees."""
        names = ("encoder", "data", "credibility", "captions", "visual_evidence")
        return {name: self.card["settings"][name] for name in names if "settings" in self.card}


def check_name(name: str | None) -> None:
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise SetupError(f"{name!r} cannot name a model. Use letters, digits, dots and dashes.")
    if name in (LATEST, ZERO_SHOT):
        raise SetupError(f"{name!r} cannot name a model, since it means something else to --model.")


def trained_model(posts: PostSet, chosen: Candidate, name: str = "") -> Model:
    trial = chosen.trial
    posts = inputs_for(posts, trial.detector)
    detector = trial.load_model()
    card = {
        "recipe": trial.recipe,
        "detector": trial.detector.model_dump(mode="json"),
        "widths": detector.spec.widths._asdict(),
        "reads_evidence": detector.reads(trial.detector) is None,
        "settings": chosen.config.model_dump(mode="json", include=RECORDED_SECTIONS),
        **posts.describe(),
        "history": trial.history(),
        "trained_on": " ".join(short_id(posts.posts[row]["content_id"]) for row in posts.rows["train"]),
    }
    model = Model(name or f"{trial.detector.name}-{trial.recipe[:8]}", "", detector, card)
    rows = posts.rows["validation"]
    calibration = fit_calibration(model.probabilities(posts, rows), posts.labels[rows])
    return replace(model, card=card | {"calibration": calibration and asdict(calibration)})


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
    for file, data in model_files(model.detector, card).items():
        posts.workspace.store.write(f"models/{model.name}/{file}", data)
    return replace(model, location=f"{posts.workspace.location}/models/{model.name}", card=card)


def open_model(workspace: Workspace | None, name: str | Path, config: Config) -> Model:
    """By its name in the workspace, `latest`, a detector's name for the latest of that kind, a model's folder, or a
    checkpoint file of TRENT's authors.
    """
    names = model_names(workspace) if workspace else []
    if workspace and name not in names and "/" not in str(name):
        newest_first = list_models(workspace).items()
        name = next((each for each, facts in newest_first if name in (LATEST, facts["detector"])), name)
    folder = Store(*resolve(name))
    if workspace and name in names:
        folder = Store(workspace.store.filesystem, workspace.store.path(f"models/{name}"))
    if name not in names and Path(name).is_file():
        detector = load_authors_checkpoint(Path(name), config.detector.m)
        card = {"detector": detector.spec.settings.model_dump(), "widths": detector.spec.widths._asdict()}
        return Model(Path(name).stem, str(name), detector, card)
    if not all(map(folder.exists, MODEL_FILES)):
        raise SetupError(
            f"There is no model {name}. The workspace has: {', '.join(names) or 'none'}. `xpose train` saves one."
        )
    files = {file: folder.read(file) for file in MODEL_FILES}
    # A fine-tuned detector opens its encoder as it is made.
    opens = {"detector": parse_card(files[CARD], folder.root).get("detector")}
    require_trusted_paths(opens, config, f"The model {name}")
    detector, card = load_model(files, folder.root)
    return Model(folder.root.rpartition("/")[2], folder.root, detector, card)
