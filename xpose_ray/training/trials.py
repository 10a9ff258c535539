"""One training run, keyed by content like all other work: what is finished is never trained again."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xpose_ray.config.training import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.registry import detector_class
from xpose_ray.detectors.settings import DetectorSettings, reads_evidence
from xpose_ray.training.history import History, finite, write_events
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.model_files import CARD, MODEL_FILES
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.workspace import require_visible

if TYPE_CHECKING:
    from xpose_ray.detectors.base import Detector
    from xpose_ray.training.batches import StreamedEpochs
    from xpose_ray.training.loop import Epoch, Fitted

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
        name = self._name("history.json")
        return json.loads(self.store.read(name)) if self.store.exists(name) else []

    def result(self) -> TrialResult | None:
        name = self._name("result.json")
        return TrialResult(**json.loads(self.store.read(name))) if self.store.exists(name) else None

    def has_model(self) -> bool:
        return self.store.exists(self._name(CARD))

    def load_model(self) -> tuple["Detector", dict[str, Any]]:
        from xpose_ray.training.saved_model import load_model

        return load_model({name: self.store.read(self._name(name)) for name in MODEL_FILES})

    def forget_model(self) -> None:
        """Keeps the score and frees the weights of a trial that lost."""
        for name in reversed(MODEL_FILES):
            self.store.delete(self._name(name))

    def _finish(self, fitted: "Fitted", validation: Examples, seconds: float) -> None:
        from xpose_ray.training.saved_model import model_files

        card = {"detector": self.detector.model_dump(), "widths": validation.widths._asdict(), "classes": self.classes}
        files = model_files(fitted.model, card)
        for name in MODEL_FILES:
            self.store.write(self._name(name), files[name])
        self.record(TrialResult(fitted.best_score, fitted.best_epoch, fitted.epochs, seconds=seconds))

    def record(self, result: TrialResult) -> None:
        write_events(self.store, self.run_name, self.history())
        self.store.write(
            self._name("result.json"), json.dumps({**vars(result), "score": finite(result.score)}).encode()
        )
        self.store.delete_folder(self._name("checkpoint"))

    def run(
        self,
        train: "Examples | StreamedEpochs",
        validation: Examples,
        after_epoch: Callable[["Epoch"], None],
        is_chief: bool = True,
    ) -> None:
        """Trains from the last checkpoint, if there is one. Of several workers, only the chief writes."""
        from xpose_ray.training.loop import fit

        require_visible(self.store)
        started = saved_at = time.monotonic()
        history = self.history()

        def on_epoch(epoch: "Epoch") -> None:
            nonlocal saved_at
            if is_chief:
                # A killed run may have recorded epochs after its last checkpoint, and those are now trained again.
                history[:] = [earlier for earlier in history if earlier["epoch"] < epoch.number]
                history.append(
                    {"epoch": epoch.number, "loss": finite(epoch.loss), "validation_macro_f1": finite(epoch.score)}
                )
                self.store.write(self._name("history.json"), json.dumps(history).encode())
            # An epoch can take less time than writing its checkpoint would.
            if is_chief and not epoch.is_last and time.monotonic() - saved_at >= self.checkpoint_every_s:
                self._save_checkpoint(epoch)
                write_events(self.store, self.run_name, history)
                saved_at = time.monotonic()
            after_epoch(epoch)

        with self._checkpoint() as resume:
            fitted = fit(
                train, validation, self.detector, self.train, len(self.classes), resume=resume, on_epoch=on_epoch
            )
        if is_chief:
            self._finish(fitted, validation, time.monotonic() - started)

    def _save_checkpoint(self, epoch: "Epoch") -> None:
        """The index goes last and names a whole set of files, so a kill leaves the checkpoint before."""
        older, prefix = self.store.list(self._name("checkpoint")), uuid.uuid4().hex
        with TemporaryFolder("checkpoint") as folder:
            epoch.save(folder)
            for file in folder.iterdir():
                self.store.write(self._name(f"checkpoint/{prefix}-{file.name}"), file.read_bytes())
        self.store.write(self._name("checkpoint/index"), prefix.encode())
        for name in {info.base_name for info in older} - {"index"}:
            self.store.delete(self._name(f"checkpoint/{name}"))

    @contextmanager
    def _checkpoint(self) -> Iterator[Path | None]:
        if not self.store.exists(self._name("checkpoint/index")):
            yield None
            return
        prefix = self.store.read(self._name("checkpoint/index")).decode()
        with TemporaryFolder("checkpoint") as folder:
            for info in self.store.list(self._name("checkpoint")):
                owner, _, name = info.base_name.partition("-")
                if owner == prefix:
                    (folder / name).write_bytes(self.store.read(self._name(f"checkpoint/{info.base_name}")))
            yield folder

    def _name(self, file: str) -> str:
        return f"trials/{self.recipe}/{file}"
