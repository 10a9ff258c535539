"""Trains a detector with Adam and early stopping, alone or as one rank of `torch.distributed`."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist
from safetensors import SafetensorError
from torch import Tensor

from xpose_ray.common.hardware import autocast, pick_device
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Batch, make_detector
from xpose_ray.detectors.inputs import Widths
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.training.batches import make_batch, predict
from xpose_ray.training.metrics import scores

PERFECT = 100
CHECKPOINT_TENSORS = "checkpoint.safetensors"
CHECKPOINT_PROGRESS = "checkpoint.json"
CHECKPOINT_FILES = (CHECKPOINT_PROGRESS, CHECKPOINT_TENSORS)

# Given an epoch's number, this worker's batches. Every worker must get equally many; a batch may be empty.
StreamedEpochs = Callable[[int], Iterable[Examples]]


@dataclass
class RunProgress:
    epochs: int = 0
    best_epoch: int = 0
    best_score: float | None = None
    """None if the first epoch diverged, in which case the best weights are the initial ones."""
    diverged: bool = False


@dataclass(frozen=True)
class Epoch:
    """A finished epoch. Every rank sees the same one."""

    number: int
    """Counted from 1."""
    loss: float
    """The mean over the training posts."""
    score: float
    """Macro-F1 on validation, from 0 to 100; NaN if training diverged."""
    best_score: float | None
    is_last: bool

    @property
    def summary(self) -> str:
        return f"epoch {self.number}: loss {self.loss:.4f}, validation macro-F1 {self.score:.1f}"


class Run:
    """The state of one training run, which is the same on every rank."""

    def __init__(self, detector: DetectorSettings, settings: TrainSettings, widths: Widths, classes: int) -> None:
        self.detector, self.settings = detector, settings
        self.device = pick_device()
        self.class_weights: Tensor | None = None
        distributed = dist.is_available() and dist.is_initialized()
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)
        torch.manual_seed(settings.seed)
        self.model = make_detector(detector, widths, classes).to(self.device)
        self.optimizer = self.model.optimizer(settings.learning_rate)
        self.progress = RunProgress()
        self.best_weights = self._copy_weights()

    @property
    def is_over(self) -> bool:
        done, limits = self.progress, self.settings
        return done.diverged or done.epochs >= limits.epochs or done.epochs - done.best_epoch >= limits.patience

    def epochs(self, train: Examples | StreamedEpochs, validation: Examples) -> Iterator[Epoch]:
        """Trains on the labelled posts until the epochs or the patience run out, or the loss is no longer finite.

        Afterwards `model` has the best epoch's weights, and is in eval mode. Every rank calls this with the same
        in-memory examples, or with its own stream.
        """
        validation = validation.labelled().seen_by(self.detector)
        if not len(validation):
            raise SetupError(
                "No validation post has a label, so no epoch can be chosen. Label some, or change the split."
            )
        # A stream's labels are not known beforehand, so the validation posts stand in for them.
        labels = validation.labels
        if isinstance(train, Examples):
            labels = train.labels[train.labels >= 0]
            self.model.training_posts = len(labels)
        if self.settings.balance_classes:
            counts = np.bincount(labels, minlength=self.model.spec.classes).clip(1)
            self.class_weights = torch.tensor(counts.mean() / counts, dtype=torch.float32, device=self.device)
        batches = self.batches_of(train)
        while not self.is_over:
            number = self.progress.epochs + 1
            loss = self.train_epoch(number, batches(number))
            score = self._macro_f1(validation) if math.isfinite(loss) else math.nan
            self.record(score)
            yield Epoch(number, loss, score, self.progress.best_score, self.is_over)
        self.model.load_state_dict(self.best_weights)
        self.model.eval().zero_grad()

    def batches_of(self, train: Examples | StreamedEpochs) -> Callable[[int], Iterator[Batch]]:
        """A function from an epoch's number to this rank's batches."""
        if not isinstance(train, Examples):
            # A stream is never whole in memory, so a post's neighbours are those of its batch.
            return lambda number: (self._batch_maker(part.labelled())(slice(None)) for part in train(number))
        batch_of, labelled, size = self._batch_maker(train), np.flatnonzero(train.labels >= 0), self.settings.batch_size

        def shuffled(number: int) -> Iterator[Batch]:
            order = np.random.default_rng([self.settings.seed, number]).permutation(labelled)
            for start in range(0, len(order), size):
                yield batch_of(order[start + self.rank : start + size : self.ranks])

        return shuffled

    def _batch_maker(self, posts: Examples) -> Callable[[np.ndarray | slice], Batch]:
        seen = posts.seen_by(self.detector)
        negatives = seen.hard_negatives(self.model.neighbours) if self.model.neighbours else None
        return lambda rows: make_batch(seen.take(rows), self.device, None if negatives is None else negatives[rows])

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
            with autocast(self.device, self.settings.precision):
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

    def _macro_f1(self, seen: Examples) -> float:
        """Rank 0 measures it for all, so that they stop at the same epoch. NaN if the model has diverged."""
        score = math.nan
        if self.rank == 0 and np.isfinite(probabilities := predict(self.model, seen, are_seen=True)).all():
            score = scores(seen.labels, probabilities.argmax(axis=1), self.model.spec.classes)["macro_f1"]
        value = torch.tensor(score, dtype=torch.float64, device=self.device)
        if self.ranks > 1:
            dist.broadcast(value, src=0)
        return value.item()

    def record(self, score: float) -> None:
        """Counts a finished epoch, and keeps its weights if they are the best so far."""
        progress = self.progress
        progress.epochs += 1
        progress.diverged = math.isnan(score)
        # A few validation posts can all be right after one step, and no later epoch could then be better.
        if not progress.diverged and (progress.best_score is None or score > progress.best_score or score == PERFECT):
            progress.best_epoch, progress.best_score = progress.epochs, score
            self.best_weights = self._copy_weights()

    def checkpoint(self) -> dict[str, bytes]:
        """Its files, by name."""
        groups = {"weights": self.model.state_dict(), "best": self.best_weights}
        groups |= {f"adam{index}": state for index, state in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": value.cpu() for group, named in groups.items() for name, value in named.items()}
        progress = json.dumps(asdict(self.progress)).encode()
        return {CHECKPOINT_TENSORS: safetensors.torch.save(tensors), CHECKPOINT_PROGRESS: progress}

    def restore(self, checkpoint: dict[str, bytes]) -> None:
        """Empties the checkpoint, whose files can take gigabytes."""
        try:
            self.progress = RunProgress(**json.loads(checkpoint.pop(CHECKPOINT_PROGRESS)))
            groups: dict[str, dict[str, Tensor]] = {}
            for key, tensor in safetensors.torch.load(checkpoint.pop(CHECKPOINT_TENSORS)).items():
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = tensor
            self.model.load_state_dict(groups.pop("weights"))
            self.best_weights = groups.pop("best")
            adam = {int(group.removeprefix("adam")): state for group, state in groups.items()}
            self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": adam})
        except (ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise SetupError(f"The checkpoint is damaged or of another model ({error!r}). Start afresh.") from error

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
