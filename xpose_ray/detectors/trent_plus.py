"""trent-plus: a post is true only if its image fits and its claim holds, and each has a linear expert of its own.

B posts, M slots on each route, C classes, K any width.
"""

import math
from collections.abc import Mapping
from typing import Literal, get_args

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector
from xpose_ray.detectors.cues import CUES, Cue
from xpose_ray.detectors.layers import BatchNorm
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import ROUTES, DetectorSettings
from xpose_ray.detectors.widths import Widths
from xpose_ray.settings import Section, Several

Input = Literal["similarities", "cues", "post_vectors", "evidence_vectors"]

SIMILARITIES = 8
# How sharply a route's cues follow its items that are nearest to the post's text.
CUE_SHARPNESS = 10
# The length that each standardised group has for each expert. Under one L2 penalty, a longer group costs less to use.
IMAGE_EXPERT = {"similarities": 5.7, "cues": 2.4, "image": 4.8, "image_route": 3.4}
CLAIM_EXPERT = {"similarities": 1.4, "cues": 2.4, "text": 9.7, "text_query": 3.4, "text_route": 3.4}


class TrentPlusSettings(Section):
    inputs: Several[Input] = Field(default=get_args(Input), min_length=1)
    """What it reads."""
    cues: Several[Cue] = Field(default=CUES, min_length=1)
    """The cues that it reads."""
    two_experts: bool = True
    """Whether the image and the claim can each make a post misleading, or are added up in one linear model."""
    l2: NonNegativeFloat = 0.007
    """The penalty on squared weights. The default suits about a thousand training posts; more need less."""
    learning_rate_scale: PositiveFloat = 100
    """Multiplies `train.learning_rate`, whose usual values are for deep networks."""


class TrentPlus(Detector):
    Settings = TrentPlusSettings

    def __init__(self, settings: DetectorSettings, widths: Widths, classes: int) -> None:
        super().__init__(classes)
        self.settings = settings.own(TrentPlusSettings)
        self.cue_columns = [CUES.index(name) for name in self.settings.cues]
        groups: dict[Input, dict[str, int]] = {
            "similarities": {"similarities": SIMILARITIES},
            "cues": {"cues": len(ROUTES) * len(self.cue_columns)},
            "post_vectors": {"image": widths.image, "text": widths.text, "text_query": widths.evidence},
            "evidence_vectors": {"image_route": widths.evidence, "text_route": widths.evidence},
        }
        sizes = {name: size for kind in self.settings.inputs for name, size in groups[kind].items()}
        self.standardise = nn.ModuleDict({name: BatchNorm(size, affine=False) for name, size in sizes.items()})
        self.image_expert = Expert(IMAGE_EXPERT, sizes, classes - 1)
        self.claim_expert = Expert(CLAIM_EXPERT, sizes, classes - 1)

    def forward(self, batch: Batch) -> Tensor:
        features = self._features(batch)
        standard = {name: norm(features[name].float()) for name, norm in self.standardise.items()}
        image, claim = self.image_expert(standard), self.claim_expert(standard)
        # The odds that one of two independent faults occurs are a + b + ab.
        odds = torch.stack([image, claim, image + claim]).logsumexp(0) if self.settings.two_experts else image + claim
        return F.pad(odds, (1, 0))

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        weights = [*self.image_expert.weights.values(), *self.claim_expert.weights.values()]
        return super().loss(batch, class_weights) + self.settings.l2 * sum(each.square().sum() for each in weights)

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return super().optimizer(learning_rate * self.settings.learning_rate_scale)

    def _features(self, batch: Batch) -> dict[str, Tensor]:
        items = F.normalize(batch.padded_evidence, dim=3)
        cosines = torch.einsum("brmd,bd->brm", items, F.normalize(batch.text_query))
        counts = batch.present.sum(dim=2).clamp(min=1)
        across = (items[:, 0] @ items[:, 1].mT).flatten(1)
        both = (batch.present[:, 0, :, None] & batch.present[:, 1, None]).flatten(1)
        similarities = [
            batch.text_image_cosine[:, None],
            _largest(cosines, batch.present),
            cosines.sum(dim=2) / counts,
            _largest(across, both)[:, None],
            batch.present.any(dim=2),
        ]
        slots = Sets.evidence(batch)
        cues = slots.pad(batch.cues[:, self.cue_columns]).unflatten(1, batch.present.shape[1:])
        nearness = (CUE_SHARPNESS * cosines).masked_fill(~batch.present, torch.finfo(cosines.dtype).min).softmax(dim=2)
        by_text, by_image = (items.sum(dim=2) / counts[..., None]).unbind(dim=1)
        return {
            "similarities": torch.cat(similarities, dim=1),
            "cues": (nearness[..., None] * cues).sum(dim=2).flatten(1),
            "image": F.normalize(batch.image),
            "text": F.normalize(batch.text),
            "text_query": F.normalize(batch.text_query),
            "image_route": by_image,
            "text_route": by_text,
        }


class Expert(nn.Module):
    """For each class but the first, the log-odds of one kind of fault."""

    def __init__(self, lengths: Mapping[str, float], sizes: Mapping[str, int], outputs: int) -> None:
        super().__init__()
        self.scales = {name: length / math.sqrt(sizes[name]) for name, length in lengths.items() if name in sizes}
        self.weights = nn.ParameterDict({name: torch.zeros(outputs, sizes[name]) for name in self.scales})
        # Two experts that start here give even odds together.
        self.bias = nn.Parameter(torch.full((outputs,), math.log(math.sqrt(2) - 1)))

    def forward(self, groups: Mapping[str, Tensor]) -> Tensor:
        """[B, C - 1] from groups [B, K]."""
        return self.bias + sum(
            scale * F.linear(groups[name], self.weights[name]) for name, scale in self.scales.items()
        )


def _largest(values: Tensor, present: Tensor) -> Tensor:
    """Over the last axis; 0 where nothing is present."""
    return values.masked_fill(~present, -math.inf).amax(dim=-1).where(present.any(dim=-1), 0)
