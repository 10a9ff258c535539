"""Trains a detector with Adam and early stopping, alone or as one rank of `torch.distributed`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from xpose_ray.config.training import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Detector
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.training.metrics import scores
from xpose_ray.training.prediction import predict
from xpose_ray.training.run import Run, StreamedEpochs


@dataclass(frozen=True)
class Epoch:
    """A finished epoch. Every rank sees the same one."""

    number: int
    """Counted from 1."""
    loss: float
    """The mean over the training posts."""
    score: float
    """Macro-F1 on validation, from 0 to 100; NaN if training diverged."""
    best_score: float
    is_last: bool
    checkpoint: Callable[[], dict[str, bytes]]
    """Gives the files for `fit` to resume from. Call it before `on_epoch` returns."""

    @property
    def summary(self) -> str:
        return f"epoch {self.number}: loss {self.loss:.4f}, validation macro-F1 {self.score:.1f}"


@dataclass(frozen=True)
class Fitted:
    model: Detector
    """With the best epoch's weights, in eval mode, on the device that trained it."""
    best_score: float
    """NaN if the first epoch diverged, in which case `best_epoch` is 0 and the weights are the initial ones."""
    best_epoch: int
    epochs: int


def fit(
    train: Examples | StreamedEpochs,
    validation: Examples,
    detector: DetectorSettings,
    settings: TrainSettings,
    classes: int,
    *,
    resume: dict[str, bytes] | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Fitted:
    """Trains on the labelled posts until the epochs or the patience run out, or the loss is no longer finite.

    Under `torch.distributed`, every rank calls this with the same in-memory examples, or with its own stream.
    """
    validation = validation.labelled().with_top_images(detector)
    if not len(validation):
        raise SetupError("No validation post has a label, so no epoch can be chosen. Label some, or change the split.")
    validation_slots = validation.top_slots(detector)
    run = Run(detector, settings, validation.widths, classes)
    if isinstance(train, Examples):
        run.model.training_posts = int((train.labels >= 0).sum())
    if settings.balance_classes:
        # A stream's labels are not known beforehand, so the validation posts stand in for them.
        labels = train.labelled().labels if isinstance(train, Examples) else validation.labels
        counts = np.bincount(labels, minlength=classes).clip(1)
        run.class_weights = torch.tensor(counts.mean() / counts, dtype=torch.float32, device=run.device)
    batches = run.batches_of(train)

    def macro_f1() -> float:
        probabilities = predict(run.model, validation, detector, validation_slots)
        if not np.isfinite(probabilities).all():
            return math.nan
        return float(scores(validation.labels, probabilities.argmax(axis=1), classes)["macro_f1"])

    if resume is not None:
        run.restore(resume)
    while not run.is_over:
        number = run.progress.epochs + 1
        loss = run.train_epoch(number, batches(number))
        score = run.decided_by_rank_0(macro_f1) if math.isfinite(loss) else math.nan
        run.record(score)
        if on_epoch is not None:
            on_epoch(Epoch(number, loss, score, run.best_score, run.is_over, run.checkpoint))
    run.model.load_state_dict(run.best_weights)
    run.model.zero_grad()
    return Fitted(run.model.eval(), run.best_score, run.progress.best_epoch, run.progress.epochs)
