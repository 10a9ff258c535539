"""One training run, keyed by content like all other work: what is finished is never trained again."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from xpose_ray.config.experiments import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Detector
from xpose_ray.detectors.registry import detector_class
from xpose_ray.detectors.settings import DetectorSettings, reads_evidence
from xpose_ray.training.history import History, finite, write_events
from xpose_ray.training.run import CHECKPOINT_FILES, Epoch, Run, StreamedEpochs
from xpose_ray.training.saved_model import load_model, model_files
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.model_files import CARD, MODEL_FILES
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.workspace import require_visible

PROTOCOL = {"learning_rate", "batch_size", "epochs", "patience", "seed", "precision", "balance_classes"}


@dataclass(frozen=True)
class TrialResult:
    score: float | None
    """The best macro-F1 on validation, or None if training diverged."""
    best_epoch: int | None
    epochs: int
    stopped_early: bool = False
    seconds: float = 0
    """How long the training took; after a kill, only from where it was resumed."""


@dataclass(frozen=True)
class Trial:
    store: Store
    data_recipe: str
    classes: tuple[str, ...]
    detector: DetectorSettings
    train: TrainSettings
    checkpoint_every_s: float

    @property
    def recipe(self) -> str:
        """Raises SetupError if a detector's own settings are wrong."""
        # Without defaults, so that a setting added later leaves finished trials valid.
        detector = self.detector.chosen(with_defaults=False)
        detector.get("trent", {}).pop("fast", None)
        detector = {name: value for name, value in detector.items() if value != {}}
        if (version := detector_class(self.detector.name).version) > 1:
            detector["version"] = version
        return digest(self.data_recipe, detector, self.train.model_dump(include=PROTOCOL, exclude_defaults=True))

    @property
    def run_name(self) -> str:
        """For TensorBoard and other trackers. The recipe tells apart trials that differ in anything else."""
        m = f"_m={self.detector.m}" if reads_evidence(self.detector) else ""
        return f"{self.detector.name}{m}_lr={self.train.learning_rate:.3g}_{self.recipe[:8]}"

    def history(self) -> History:
        """The epochs so far, without any that a release trained which kept no metrics."""
        return json.loads(self._read("history.json") or "[]")

    def result(self) -> TrialResult | None:
        return TrialResult(**json.loads(data)) if (data := self._read("result.json")) else None

    def has_model(self) -> bool:
        return self.store.exists(self._name(CARD))

    def load_model(self) -> Detector:
        return load_model({name: self.store.read(self._name(name)) for name in MODEL_FILES})[0]

    def forget_model(self) -> None:
        """Keeps the score and frees the weights of a trial that lost."""
        for name in reversed(MODEL_FILES):
            self.store.delete(self._name(name))

    def record(self, result: TrialResult) -> None:
        write_events(self.store, self.run_name, self.history())
        self._write({"result.json": json.dumps(vars(result)).encode()})
        self.store.delete_folder(self._name("checkpoint"))

    def run(
        self,
        train: Examples | StreamedEpochs,
        validation: Examples,
        after_epoch: Callable[[Epoch], None],
        is_chief: bool = True,
    ) -> None:
        """Trains from the last checkpoint, if there is one. Of several workers, only the chief writes."""
        require_visible(self.store)
        started = saved_at = time.monotonic()
        run = Run(self.detector, self.train, validation.widths, len(self.classes))
        if prefix := self._read("checkpoint/index").decode():
            run.restore({name: self._read(f"checkpoint/{prefix}-{name}") for name in CHECKPOINT_FILES})
        # A killed run may have recorded epochs after its last checkpoint, and those are now trained again.
        history = [earlier for earlier in self.history() if earlier["epoch"] <= run.progress.epochs]
        for epoch in run.epochs(train, validation):
            history.append(
                {"epoch": epoch.number, "loss": finite(epoch.loss), "validation_macro_f1": finite(epoch.score)}
            )
            if is_chief:
                self._write({"history.json": json.dumps(history).encode()})
                # An epoch can take less time than writing its checkpoint would.
                if not epoch.is_last and time.monotonic() - saved_at >= self.checkpoint_every_s:
                    self._save_checkpoint(run.checkpoint())
                    write_events(self.store, self.run_name, history)
                    saved_at = time.monotonic()
            after_epoch(epoch)
        if is_chief:
            seconds, widths, done = time.monotonic() - started, validation.widths._asdict(), run.progress
            card = {"detector": self.detector.model_dump(), "widths": widths, "classes": self.classes}
            self._write(model_files(run.model, card))
            self.record(TrialResult(done.best_score, done.best_epoch, done.epochs, seconds=seconds))

    def _save_checkpoint(self, files: dict[str, bytes]) -> None:
        """The index goes last and names a whole set of files, so a kill leaves the checkpoint before."""
        older, prefix = self.store.list(self._name("checkpoint")), uuid.uuid4().hex
        self._write({f"checkpoint/{prefix}-{name}": data for name, data in files.items()})
        self._write({"checkpoint/index": prefix.encode()})
        for name in {info.base_name for info in older} - {"index"}:
            self.store.delete(self._name(f"checkpoint/{name}"))

    def _read(self, file: str) -> bytes:
        """Empty if there is no such file."""
        return self.store.read(self._name(file)) if self.store.exists(self._name(file)) else b""

    def _write(self, files: dict[str, bytes]) -> None:
        for file, data in files.items():
            self.store.write(self._name(file), data)

    def _name(self, file: str) -> str:
        return f"trials/{self.recipe}/{file}"
