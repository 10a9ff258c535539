"""What every detector takes and gives.

B posts, M slots on each route, C classes; De is the evidence's width.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.inputs import PostVectors, Reads, Widths
from xpose_ray.detectors.registry import detector_class
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.settings import Section


@dataclass(frozen=True, eq=False)
class Batch(PostVectors[Tensor]):
    """Posts with their top evidence, unpadded: an item for each true entry of `present`, in row-major order."""

    present: Tensor
    """bool [B, 2, M]: the filled slots of the text route and of the image route, best item first. M is at least 1."""
    negatives: "Batch | None" = None
    """In training, for a detector with `neighbours`: the same posts with other posts' evidence in place of theirs."""

    def column(self, name: str) -> pa.Array:
        assert self.content is not None, "the detector's `reads` ask for no content"
        return self.content[name].combine_chunks()

    @cached_property
    def padded_evidence(self) -> Tensor:
        """[B, 2, M, De], zeros in the empty slots."""
        padded = self.evidence.new_zeros(*self.present.shape, self.evidence.shape[1])
        padded[self.present] = self.evidence
        return padded


@dataclass(frozen=True)
class DetectorSpec:
    """What a detector is built for."""

    settings: DetectorSettings
    widths: Widths
    classes: int

    @property
    def outputs(self) -> int:
        """Two classes take one output, as in the papers. `as_logits` goes with it."""
        return 1 if self.classes == 2 else self.classes


class Detector(nn.Module, ABC):
    """Maps a batch to logits [B, C]. In eval mode, neither padding nor the other posts change a post's logits."""

    Settings: ClassVar[type[Section]] = Section
    """The class of its own settings. A subclass is built from those and a `DetectorSpec`."""
    version: ClassVar[int] = 1
    """Raise it when the same settings would train another model, so that finished trials are not reused."""
    training_posts: int | None = None
    """Set before training, unless the posts are streamed."""
    neighbours = 0
    """How many of a post's nearest training posts lend it their evidence as `Batch.negatives`."""

    def __init__(self, spec: DetectorSpec) -> None:
        super().__init__()
        self.spec = spec

    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads | None:
        """What it reads in place of the workspace's vectors and evidence, which None stands for."""
        return None

    @classmethod
    def max_batch_size(cls, settings: DetectorSettings) -> int | None:
        """The most posts that it takes at a time, in training and in prediction."""
        return None

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Logits [B, C]."""

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        """The mean over the batch's posts, and not over their weights, so that shards of a batch add up."""
        return class_loss(self(batch), batch.labels, class_weights)

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        """Adam or AdamW, whose state is what a checkpoint keeps."""
        return torch.optim.Adam(self.parameters(), learning_rate, fused=True)


def class_loss(logits: Tensor, labels: Tensor, class_weights: Tensor | None) -> Tensor:
    """Cross-entropy, as a mean over the posts; 0 for none."""
    return F.cross_entropy(logits.float(), labels, class_weights, reduction="sum") / max(len(labels), 1)


def as_logits(outputs: Tensor) -> Tensor:
    """[B, C]. A lone output is set against zero, which makes softmax its sigmoid and cross-entropy the binary kind."""
    return torch.cat([torch.zeros_like(outputs), outputs], dim=1) if outputs.shape[1] == 1 else outputs


def make_detector(settings: DetectorSettings, widths: Widths, classes: int) -> Detector:
    """A new detector on the CPU, with weights drawn from torch's global generator."""
    if classes < 2:
        raise SetupError(f"A detector needs two or more classes, and there are {classes}. Label posts of another.")
    kind = detector_class(settings.name)
    return kind(settings.own(kind.Settings), DetectorSpec(settings, widths, classes))
