"""ERIC-FND, with the text route's evidence in place of its descriptions of entities.

B posts, C classes, A the width in which the text and the image are aligned.
"""

from itertools import pairwise

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, class_loss
from xpose_ray.detectors.layers import BatchNorm
from xpose_ray.detectors.sets import Sets
from xpose_ray.settings import Section


class EricFndSettings(Section):
    width: int = Field(default=128, ge=2)
    """The width that the inputs are projected to. The later layers take half of it."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The share of the classifier's activations that is dropped in training."""
    contrastive_weight: NonNegativeFloat = 1
    """The weight of the loss that matches each text to its own image among those of the batch."""
    temperature: PositiveFloat = 0.07
    """What that loss divides the cosines by."""


class EricFnd(Detector):
    Settings = EricFndSettings

    def __init__(self, own: EricFndSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.settings = own
        width, half = own.width, own.width // 2
        self.text, self.image, self.evidence = (nn.Linear(given, width) for given in spec.widths)
        self.from_text, self.from_evidence = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.align_text, self.align_image = (nn.Linear(width, half) for _ in range(2))
        self.interact = _normalised_layers(half, half)
        self.squeeze_text, self.squeeze_image = (_normalised_layers(width, width, half) for _ in range(2))
        self.gate = nn.Linear(half, 3)
        self.classifier = _normalised_layers(2 * width + half, half, half, dropout=own.dropout)
        self.classifier.append(nn.Linear(half, spec.classes))

    def forward(self, batch: Batch) -> Tensor:
        return self._logits_and_alignments(batch)[0]

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        logits, text, image = self._logits_and_alignments(batch)
        scores = (text[batch.has_image] @ image[batch.has_image].T).float() / self.settings.temperature
        matched = (scores.log_softmax(dim=0) + scores.log_softmax(dim=1)).diagonal().sum() / 2
        contrastive = -matched / max(len(batch), 1)
        return class_loss(logits, batch.labels, class_weights) + self.settings.contrastive_weight * contrastive

    def _logits_and_alignments(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """[B, C], and the unit vectors [B, A] of the text and of the image."""
        text, image = self.text(batch.text), self.image(batch.image)
        items = Sets.evidence(batch, "text").map(self.evidence)
        informed = self.from_text(text) + self.from_evidence(items.mean(items.softmax(items.dot(text)) * items.vectors))
        unit_text, unit_image = F.normalize(self.align_text(text)), F.normalize(self.align_image(image))
        # The largest in each row of their outer product comes from the text's largest entry, or from its smallest.
        products = (unit_image * extreme(unit_text, dim=1, keepdim=True) for extreme in (torch.amin, torch.amax))
        crossed = self.interact(torch.maximum(*products))
        gates = self.gate((self.squeeze_text(informed) + self.squeeze_image(image) + crossed) / 3).sigmoid()
        gated = [gate * part for gate, part in zip(gates.split(1, dim=1), (informed, image, crossed), strict=True)]
        return self.classifier(torch.cat(gated, dim=1)), unit_text, unit_image


def _normalised_layers(*widths: int, dropout: float = 0) -> nn.Sequential:
    layers = nn.Sequential()
    for before, after in pairwise(widths):
        layers.extend([nn.Linear(before, after), BatchNorm(after), nn.ReLU(), nn.Dropout(dropout)])
    return layers
