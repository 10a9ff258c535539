"""Trains a detector with Adam and early stopping, alone or as one rank of `torch.distributed`, and predicts with it."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist
from safetensors import SafetensorError
from torch import Tensor

from xpose_ray.detectors.base import Batch, Detector
from xpose_ray.detectors.registry import make_detector
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.hardware import pick_device
from xpose_ray.training.examples import Examples, Widths
from xpose_ray.training.metrics import scores
from xpose_ray.training.settings import TrainSettings

# Given an epoch's number, this worker's batches. Every worker must get equally many; a batch may be empty.
StreamedEpochs = Callable[[int], Iterable[Examples]]

PREDICT_BATCH_SIZE = 512
CHECKPOINT_TENSORS = "checkpoint.safetensors"
CHECKPOINT_PROGRESS = "checkpoint.json"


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
    save: Callable[[Path], None]
    """Writes a checkpoint into a folder, for `fit` to resume from. Call it before `on_epoch` returns."""


@dataclass(frozen=True)
class Fitted:
    model: Detector
    """With the best epoch's weights, in eval mode, on the device that trained it."""
    best_score: float
    """NaN if the first epoch diverged, in which case `best_epoch` is 0 and the weights are the initial ones."""
    best_epoch: int
    epochs: int


@dataclass
class Progress:
    epochs: int = 0
    best_epoch: int = 0
    best_score: float | None = None
    diverged: bool = False


def fit(
    train: Examples | StreamedEpochs,
    validation: Examples,
    detector: DetectorSettings,
    settings: TrainSettings,
    classes: int,
    *,
    resume: Path | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Fitted:
    """Trains on the labelled posts until the epochs or the patience run out, or the loss is no longer finite.

    Under `torch.distributed`, every rank calls this with the same in-memory examples, or with its own stream.
    """
    validation = _labelled(validation).with_top_images(detector)
    if not len(validation):
        raise SetupError("No validation post has a label, so no epoch can be chosen. Label some, or change the split.")
    validation_slots = validation.top_slots(detector)
    run = Run(detector, settings, validation.widths, classes)
    if settings.balance_classes:
        # A stream's labels are not known beforehand, so the validation posts stand in for them.
        labels = _labelled(train).labels if isinstance(train, Examples) else validation.labels
        counts = np.bincount(labels, minlength=classes).clip(1)
        run.class_weights = torch.tensor(counts.mean() / counts, dtype=torch.float32, device=run.device)
    batches = run.batches_of(train)
    if resume is not None:
        run.restore(resume)
    while not run.is_over:
        number = run.progress.epochs + 1
        loss = run.train_epoch(number, batches(number))
        score = run.score(validation, validation_slots) if math.isfinite(loss) else math.nan
        run.record(score)
        if on_epoch is not None:
            on_epoch(Epoch(number, loss, score, run.best_score, run.is_over, run.save))
    run.model.load_state_dict(run.best_weights)
    run.model.zero_grad()
    return Fitted(run.model.eval(), run.best_score, run.progress.best_epoch, run.progress.epochs)


def predict(model: Detector, examples: Examples, detector: DetectorSettings) -> np.ndarray:
    """float32 [posts, classes] probabilities, computed on the model's device. Leaves the model in eval mode."""
    return _probabilities(model, examples.with_top_images(detector), examples.top_slots(detector), detector)


def make_batch(
    examples: Examples, slots: np.ndarray, use_image: bool, device: torch.device, negatives: np.ndarray | None = None
) -> Batch:
    """These posts as tensors, with the evidence that their `top_slots` name, and any `hard_negatives`.

    All of their visual evidence goes in, so they are first cut by `with_top_images`.
    """

    def tensor(array: np.ndarray) -> Tensor:
        # Torch has no read-only tensors, so shared memory is copied.
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)

    if not slots.shape[2]:
        slots = np.full((*slots.shape[:2], 1), -1)
    present, visual = slots >= 0, examples.visual
    return Batch(
        text=tensor(examples.text),
        image=tensor(examples.image if use_image else np.zeros_like(examples.image)),
        has_image=tensor(examples.has_image & use_image),
        text_query=tensor(examples.text_query),
        image_query=tensor(examples.image_query if use_image else examples.text_query),
        text_image_cosine=tensor(examples.text_image_cosine * use_image),
        evidence=tensor(examples.evidence[slots[present]]),
        cues=tensor(examples.cues[slots[present]]),
        present=tensor(present),
        labels=tensor(examples.labels),
        negatives=None if negatives is None else make_batch(examples, negatives, use_image, device),
        visual=None if visual is None else tensor(visual.vectors),
        visual_comparable_with_texts=visual is not None and visual.comparable_with_texts,
        content=examples.content,
    )


class Run:
    """The state of one training run, which is the same on every rank."""

    def __init__(self, detector: DetectorSettings, settings: TrainSettings, widths: Widths, classes: int) -> None:
        self.detector, self.settings, self.classes = detector, settings, classes
        self.device = pick_device()
        self.class_weights: Tensor | None = None
        distributed = dist.is_available() and dist.is_initialized()
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)
        torch.manual_seed(settings.seed)
        self.model = make_detector(detector, widths, classes).to(self.device)
        self.optimizer = self.model.optimizer(settings.learning_rate)
        self.progress = Progress()
        self.best_weights = self._copy_weights()

    @property
    def best_score(self) -> float:
        return math.nan if self.progress.best_score is None else self.progress.best_score

    @property
    def is_over(self) -> bool:
        done = self.progress
        return (
            done.diverged
            or done.epochs >= self.settings.epochs
            or done.epochs - done.best_epoch >= self.settings.patience
        )

    def batches_of(self, train: Examples | StreamedEpochs) -> Callable[[int], Iterator[Batch]]:
        """A function from an epoch's number to this rank's batches."""
        detector, size = self.detector, self.settings.batch_size

        def batch_maker(posts: Examples) -> Callable[[np.ndarray | slice], Batch]:
            posts = posts.with_top_images(detector)
            slots, neighbours = posts.top_slots(detector), self.model.neighbours
            negatives = posts.hard_negatives(slots, neighbours, detector.use_image) if neighbours else None
            return lambda rows: make_batch(
                posts.take(rows),
                slots[rows],
                detector.use_image,
                self.device,
                None if negatives is None else negatives[rows],
            )

        if not isinstance(train, Examples):
            # A stream is never whole in memory, so a post's neighbours are those of its batch.
            return lambda number: (batch_maker(_labelled(part))(slice(None)) for part in train(number))
        batch_of, labelled = batch_maker(train), np.flatnonzero(train.labels >= 0)

        def shuffled(number: int) -> Iterator[Batch]:
            order = np.random.default_rng([self.settings.seed, number]).permutation(labelled)
            for start in range(0, len(order), size):
                yield batch_of(order[start : start + size][self.rank :: self.ranks])

        return shuffled

    def train_epoch(self, number: int, batches: Iterable[Batch]) -> float:
        """Takes a step for each batch, and gives the mean loss over all ranks' posts."""
        # Dropout depends on these three numbers alone, so a checkpoint needs no generator state.
        torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, number, self.rank]).generate_state(1)[0]))
        self.model.train()
        total, posts = 0.0, 0
        for batch in batches:
            loss, count = self._step(batch)
            total, posts = total + loss * count, posts + count
        if not posts:
            raise SetupError("No training post has a label. Label some, or change the split.")
        if self.ranks > 1:
            # Each rank's running statistics are of its own shards, and rank 0's are the ones that are scored.
            for buffer in self.model.buffers():
                dist.broadcast(buffer, src=0)
        return total / posts

    def _step(self, batch: Batch) -> tuple[float, int]:
        """The mean loss and the number of posts, over all ranks."""
        self.optimizer.zero_grad()
        loss, count = 0.0, len(batch)
        if count:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.settings.precision == "bf16"):
                mean = self.model.loss(batch, self.class_weights)
            mean.backward()
            loss = mean.item()
        # Adam skips a parameter with no gradient, and which have none depends on the shard and on the form.
        gradients = []
        for parameter in self.model.parameters():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        if self.ranks > 1:
            loss, count = _average_over_ranks(gradients, loss, count)
        if count:
            self.optimizer.step()
        return loss, count

    def score(self, validation: Examples, slots: np.ndarray) -> float:
        """Macro-F1, or NaN if a prediction is. Rank 0 decides, so that all ranks stop at the same epoch."""
        score = torch.tensor(math.nan, dtype=torch.float64, device=self.device)
        if self.rank == 0:
            probabilities = _probabilities(self.model, validation, slots, self.detector)
            if np.isfinite(probabilities).all():
                score.fill_(scores(validation.labels, probabilities.argmax(axis=1), self.classes)["macro_f1"])
        if self.ranks > 1:
            dist.broadcast(score, src=0)
        return score.item()

    def record(self, score: float) -> None:
        """Counts a finished epoch, and keeps its weights if they are the best so far."""
        progress = self.progress
        progress.epochs += 1
        progress.diverged = math.isnan(score)
        if not progress.diverged and (progress.best_score is None or score > progress.best_score):
            progress.best_epoch, progress.best_score = progress.epochs, score
            self.best_weights = self._copy_weights()

    def save(self, folder: Path) -> None:
        groups = {"weights": self.model.state_dict(), "best": self.best_weights}
        groups |= {f"adam{index}": state for index, state in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": value.cpu() for group, named in groups.items() for name, value in named.items()}
        folder.mkdir(parents=True, exist_ok=True)
        safetensors.torch.save_file(tensors, folder / CHECKPOINT_TENSORS)
        (folder / CHECKPOINT_PROGRESS).write_text(json.dumps(asdict(self.progress)))

    def restore(self, folder: Path) -> None:
        try:
            self.progress = Progress(**json.loads((folder / CHECKPOINT_PROGRESS).read_text()))
            groups: dict[str, dict[str, Tensor]] = {}
            # Read, not mapped: the folder may be deleted or written again while Adam holds these tensors.
            for key, tensor in safetensors.torch.load((folder / CHECKPOINT_TENSORS).read_bytes()).items():
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = tensor
            self.model.load_state_dict(groups.pop("weights"))
            self.best_weights = groups.pop("best")
            adam = {int(group.removeprefix("adam")): state for group, state in groups.items()}
            self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": adam})
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise SetupError(
                f"The checkpoint in {folder} is damaged or is of another model ({error!r}). Start the run afresh."
            ) from error

    def _copy_weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.model.state_dict().items()}


def _average_over_ranks(gradients: list[Tensor], loss: float, count: int) -> tuple[float, int]:
    """Replaces the gradients by their mean over all ranks' posts, and gives the mean loss and the number of posts.

    DistributedDataParallel weighs ranks equally, which is wrong when their shards differ in size.
    """
    flat = torch.cat([*(gradient.flatten() for gradient in gradients), gradients[0].new_tensor([loss, 1])]).mul_(count)
    dist.all_reduce(flat)
    posts = round(flat[-1].item())
    *means, mean_loss, _ = flat.div_(max(posts, 1)).split([gradient.numel() for gradient in gradients] + [1, 1])
    for gradient, mean in zip(gradients, means, strict=True):
        gradient.copy_(mean.view_as(gradient))
    return mean_loss.item(), posts


def _labelled(examples: Examples) -> Examples:
    labelled = examples.labels >= 0
    return examples if labelled.all() else examples.take(labelled)


@torch.no_grad()
def _probabilities(model: Detector, examples: Examples, slots: np.ndarray, detector: DetectorSettings) -> np.ndarray:
    model.eval()
    device, use_image = next(model.parameters()).device, detector.use_image
    size = model.max_batch_size(detector) or PREDICT_BATCH_SIZE
    parts = [torch.empty(0, model.classes)]
    for start in range(0, len(examples), size):
        rows = slice(start, start + size)
        parts.append(model(make_batch(examples.take(rows), slots[rows], use_image, device)).softmax(dim=1).cpu())
    return torch.cat(parts).numpy()
