"""RED-DOT (Papadopoulos et al.): a transformer that also learns to tell a post's evidence from other posts'.

B posts, C classes, R tokens in the whole batch, of which E are evidence items.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits, class_loss
from xpose_ray.detectors.layers import EncoderSize, FusionTokens, encoder, head
from xpose_ray.detectors.sets import Sets


class RedDotSettings(EncoderSize):
    variant: Literal["baseline", "single_stage", "dual_stage", "two_encoders"] = "single_stage"
    """Whether relevance is not learnt, is learnt beside the class, or filters the evidence for a second pass, by the
    same encoder or another.
    """
    guided: bool = False
    """Whether an item's relevance is its product with the class token, rather than the output of a second head."""
    neighbours: PositiveInt = 5
    """How many of a post's nearest training posts supply its hard negatives."""


class Weighed(NamedTuple):
    logits: Tensor
    """[B, C]."""
    relevance: Tensor
    """[E] logits: for each post, those of its own items and then those of its negatives. Empty for the baseline."""
    is_own: Tensor
    """bool [E]."""


class RedDot(Detector):
    Settings = RedDotSettings

    def __init__(self, own: RedDotSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.settings = own
        learns_relevance = own.variant != "baseline"
        self.neighbours = own.neighbours if learns_relevance else 0
        self.tokens = FusionTokens(spec.widths, own.width)
        self.encoder = encoder(own, norm_first=True)
        self.second_encoder = encoder(own, norm_first=True) if own.variant == "two_encoders" else None
        self.verdict_head = head(own, spec.outputs)
        self.relevance_head = head(own, 1) if learns_relevance and not own.guided else None

    def forward(self, batch: Batch) -> Tensor:
        return self.weigh(batch).logits

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        logits, relevance, is_own = self.weigh(batch)
        errors = F.binary_cross_entropy_with_logits(relevance.float(), is_own.float(), reduction="sum")
        return class_loss(logits, batch.labels, class_weights) + errors / max(len(relevance), 1)

    def weigh(self, batch: Batch) -> Weighed:
        # Tokens have no positions, so negatives need no shuffling in among the rest.
        post, sources = self.tokens(batch), [batch] if batch.negatives is None else [batch, batch.negatives]
        images = self.tokens.visual(batch)
        tokens = Sets.sequence(post, *images, *map(self.tokens.evidence, sources))
        encoded = self.encoder(tokens)
        if self.settings.variant == "baseline":
            none = batch.text.new_empty(0)
            return Weighed(as_logits(self.verdict_head(encoded.first)), none, none.bool())
        # Found images have no negatives, so like the post's own tokens they are given no relevance.
        places = tokens.positions - len(post) - sum(tokens.spread(found.present.sum(dim=1)) for found in images)
        items = (places >= 0).nonzero()[:, 0]
        is_own = (places < tokens.spread(batch.present.sum(dim=(1, 2))))[items]
        if self.relevance_head is None:
            relevance = encoded.dot(encoded.first)[items, 0] / self.settings.width
        else:
            relevance = self.relevance_head(encoded.vectors[items])[:, 0]
        if self.settings.variant != "single_stage":
            irrelevant = items[~is_own if self.training else relevance < 0]
            second = self.second_encoder or self.encoder
            encoded = second(tokens.map(lambda vectors: torch.index_fill(vectors, 0, irrelevant, 0)))
        return Weighed(as_logits(self.verdict_head(encoded.first)), relevance, is_own)
