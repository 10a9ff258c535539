"""trent-plus: a post is true only if its image fits and its text holds, and each has a linear expert of its own.

B posts, M slots on each route, C classes, K any width.
"""

import math
from collections.abc import Mapping
from typing import Literal, get_args

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.common.routes import ROUTES
from xpose_ray.detectors.base import Batch, Detector, DetectorSpec
from xpose_ray.detectors.inputs import CUES, OF_THE_FINDING, Cue
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.signals import SIGNALS, signals
from xpose_ray.settings import Section, Several

Input = Literal["similarities", "cues", "finding", "post_vectors", "evidence_vectors"]

SIMILARITIES = 9
# Before any training, the odds follow the finding by this much. The penalty draws the weights back towards that.
FINDING_LOG_ODDS = 1.5
# With fewer training posts than this, the penalty grows in proportion.
USUAL_POSTS = 500
# So that a value which training hardly saw cannot decide the answer.
MOST_DEVIATIONS = 5
LEAST_VARIANCE = 1e-6
# How sharply a route's cues follow its items that are nearest to the post's text.
CUE_SHARPNESS = 10
# The length that each standardised group has for each expert. Under one L2 penalty, a longer group costs less to use.
IMAGE_EXPERT = {"similarities": 5.7, "cues": 2.4, "finding": 2.4, "image": 4.8, "image_route": 3.4}
TEXT_EXPERT = {"similarities": 1.4, "cues": 2.4, "finding": 2.4, "text": 9.7, "text_query": 3.4, "text_route": 3.4}


class TrentPlusSettings(Section):
    inputs: Several[Input] = Field(default=get_args(Input), min_length=1)
    """What it reads."""
    cues: Several[Cue] = Field(default=tuple(cue for cue in CUES if cue not in OF_THE_FINDING), min_length=1)
    """The cues that it reads."""
    two_experts: bool = True
    """Whether the image and the text can each make a post misleading, or are added up in one linear model."""
    l2: NonNegativeFloat = 0.007
    """The penalty on squared weights. The default suits about a thousand training posts; more need less."""
    learning_rate_scale: PositiveFloat = 100
    """Multiplies `train.learning_rate`, whose usual values are for deep networks."""


class TrentPlus(Detector):
    Settings = TrentPlusSettings
    version = 2

    def __init__(self, own: TrentPlusSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.settings = own
        self.cue_columns = [CUES.index(name) for name in own.cues]
        groups: dict[Input, dict[str, int]] = {
            "similarities": {"similarities": SIMILARITIES},
            "cues": {"cues": len(ROUTES) * len(self.cue_columns)},
            "finding": {"finding": SIGNALS},
            "post_vectors": {"image": spec.widths.image, "text": spec.widths.text, "text_query": spec.widths.evidence},
            "evidence_vectors": {"image_route": spec.widths.evidence, "text_route": spec.widths.evidence},
        }
        sizes = {name: size for kind in own.inputs for name, size in groups[kind].items()}
        self.standardise = nn.ModuleDict({name: Standardise(size) for name, size in sizes.items()})
        self.image_expert = Expert(IMAGE_EXPERT, sizes, spec.classes - 1)
        # Saved weights have the text's expert under this name.
        self.claim_expert = Expert(TEXT_EXPERT, sizes, spec.classes - 1)

    def forward(self, batch: Batch) -> Tensor:
        features = self._features(batch)
        standard = {name: standardise(*features[name]) for name, standardise in self.standardise.items()}
        image, text = self.image_expert(standard), self.claim_expert(standard)
        # The odds that one of two independent faults occurs are a + b + ab.
        odds = torch.stack([image, text, image + text]).logsumexp(0) if self.settings.two_experts else image + text
        if "finding" in features:
            supported, refuted = features["finding"][0][:, :2].unbind(1)
            odds = odds + FINDING_LOG_ODDS * (refuted - supported)[:, None]
        return F.pad(odds, (1, 0))

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        squares = self.image_expert.weight.square().sum() + self.claim_expert.weight.square().sum()
        scarcity = max(1, USUAL_POSTS / (self.training_posts or USUAL_POSTS))
        return super().loss(batch, class_weights) + self.settings.l2 * scarcity * squares

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return super().optimizer(learning_rate * self.settings.learning_rate_scale)

    def _features(self, batch: Batch) -> dict[str, tuple[Tensor, Tensor]]:
        """Each group's values [B, K], and which of them a post has: bool [B, K] or [B, 1]."""
        present, has_image = batch.present, batch.has_image[:, None]
        has_route, counts = present.any(dim=2), present.sum(dim=2).clamp(min=1)
        items = F.normalize(batch.padded_evidence, dim=3)
        cosines = torch.einsum("brmd,bd->brm", items, F.normalize(batch.text_query))
        across = (items[:, 0] @ items[:, 1].mT).flatten(1)
        both = (present[:, 0, :, None] & present[:, 1, None]).flatten(1)
        flags = torch.cat([has_image, has_route], dim=1)
        similarities, known = zip(
            (batch.text_image_cosine[:, None], has_image),
            (_largest(cosines, present), has_route),
            (cosines.sum(dim=2) / counts, has_route),
            (_largest(across, both)[:, None], has_route.all(dim=1, keepdim=True)),
            (flags, torch.ones_like(flags)),
            strict=True,
        )
        cues = Sets.evidence(batch).pad(batch.cues[:, self.cue_columns]).unflatten(1, present.shape[1:])
        nearness = (CUE_SHARPNESS * cosines).masked_fill(~present, torch.finfo(cosines.dtype).min).softmax(dim=2)
        means, always = items.sum(dim=2) / counts[..., None], torch.ones_like(has_image)
        return {
            "similarities": (torch.cat(similarities, dim=1), torch.cat(known, dim=1)),
            "cues": ((nearness[..., None] * cues).sum(dim=2).flatten(1), has_route.repeat_interleave(cues.shape[3], 1)),
            **({"finding": (signals(batch), always)} if "finding" in self.standardise else {}),
            "image": (F.normalize(batch.image), has_image),
            "text": (F.normalize(batch.text), always),
            "text_query": (F.normalize(batch.text_query), always),
            "text_route": (means[:, 0], has_route[:, :1]),
            "image_route": (means[:, 1], has_route[:, 1:]),
        }


class Standardise(nn.Module):
    """By all the values seen in training. One that a post lacks becomes the mean, not a zero far from any seen."""

    seen: Tensor
    mean: Tensor
    mean_square: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("seen", "mean", "mean_square"):
            self.register_buffer(name, torch.zeros(size))

    def forward(self, values: Tensor, known: Tensor) -> Tensor:
        values = values.float()
        if self.training:
            self.seen += known.sum(dim=0)
            share = known / self.seen.clamp(min=1)
            self.mean += (share * (values - self.mean)).sum(dim=0)
            self.mean_square += (share * (values.square() - self.mean_square)).sum(dim=0)
        variance = self.mean_square - self.mean.square()
        standard = ((values - self.mean) * variance.rsqrt()).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return standard.where(known & (variance > LEAST_VARIANCE), 0)


class Expert(nn.Module):
    """For each class but the first, the log-odds of one kind of fault."""

    scales: Tensor

    def __init__(self, lengths: Mapping[str, float], sizes: Mapping[str, int], outputs: int) -> None:
        super().__init__()
        self.names = [name for name in lengths if name in sizes]
        scales = [torch.full((sizes[name],), lengths[name] / math.sqrt(sizes[name])) for name in self.names]
        self.register_buffer("scales", torch.cat(scales))
        self.weight = nn.Parameter(torch.zeros(outputs, len(self.scales)))
        # Two experts that start here give even odds together.
        self.bias = nn.Parameter(torch.full((outputs,), math.log(math.sqrt(2) - 1)))

    def forward(self, groups: Mapping[str, Tensor]) -> Tensor:
        """[B, C - 1] from groups [B, K]."""
        return F.linear(self.scales * torch.cat([groups[name] for name in self.names], dim=1), self.weight, self.bias)


def _largest(values: Tensor, present: Tensor) -> Tensor:
    """Over the last axis; 0 where nothing is present."""
    return values.masked_fill(~present, -math.inf).amax(dim=-1).where(present.any(dim=-1), 0)
