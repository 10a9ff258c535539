"""One training run's model, optimizer and best epoch: its steps, alone or as one rank of several, and checkpoints."""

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
from xpose_ray.config.training import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Batch, make_detector
from xpose_ray.detectors.inputs import Widths
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.training.batches import make_batch

PERFECT = 100
CHECKPOINT_TENSORS = "checkpoint.safetensors"
CHECKPOINT_PROGRESS = "checkpoint.json"

# Given an epoch's number, this worker's batches. Every worker must get equally many; a batch may be empty.
StreamedEpochs = Callable[[int], Iterable[Examples]]


@dataclass
class RunProgress:
    epochs: int = 0
    best_epoch: int = 0
    best_score: float | None = None
    diverged: bool = False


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
    def best_score(self) -> float:
        return math.nan if self.progress.best_score is None else self.progress.best_score

    @property
    def is_over(self) -> bool:
        done, limits = self.progress, self.settings
        return done.diverged or done.epochs >= limits.epochs or done.epochs - done.best_epoch >= limits.patience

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
        posts, use_image = posts.with_top_images(self.detector), self.detector.use_image
        slots = posts.top_slots(self.detector)
        negatives = posts.hard_negatives(slots, self.model.neighbours, use_image) if self.model.neighbours else None
        return lambda rows: make_batch(
            posts.take(rows), slots[rows], use_image, self.device, None if negatives is None else negatives[rows]
        )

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

    def decided_by_rank_0(self, measure: Callable[[], float]) -> float:
        """So that all ranks stop at the same epoch."""
        value = torch.tensor(measure() if self.rank == 0 else math.nan, dtype=torch.float64, device=self.device)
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
