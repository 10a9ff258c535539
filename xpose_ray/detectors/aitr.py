"""AITR (Papadopoulos et al.): a transformer that is also given MUSE's similarities, and pools all of its layers.

B posts, N layers, W the hidden width.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits
from xpose_ray.detectors.layers import EncoderSize, FusionTokens, encoder, mlp
from xpose_ray.detectors.muse import SIMILARITIES, similarities
from xpose_ray.detectors.sets import Sets


class AitrSettings(EncoderSize):
    head_order: Literal["rising", "falling", "equal"] = "rising"
    """Whether the heads double with each layer up to `heads`, halve from it, or are `heads` in every layer."""

    def heads_by_layer(self) -> list[int]:
        if self.head_order == "equal":
            return super().heads_by_layer()
        falling = [max(1, self.heads >> layer) for layer in range(self.layers)]
        return falling if self.head_order == "falling" else falling[::-1]


class Aitr(Detector):
    Settings = AitrSettings

    def __init__(self, own: AitrSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        width = own.width
        self.tokens = FusionTokens(spec.widths, width)
        self.similarity_token = nn.Sequential(nn.Linear(SIMILARITIES, width), nn.GELU())
        self.encoder = encoder(own, norm_first=True)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.classifier = mlp(nn.GELU, width, width, spec.outputs)

    def forward(self, batch: Batch) -> Tensor:
        post = [*self.tokens(batch), self.similarity_token(similarities(batch))]
        tokens = Sets.sequence(post, *self.tokens.visual(batch), self.tokens.evidence(batch))
        class_tokens = []
        for layer in self.encoder:
            tokens = layer(tokens)
            class_tokens.append(tokens.first)
        # Each is [B, N, W].
        query, key, value = self.query_key_value(torch.stack(class_tokens, dim=1)).chunk(3, dim=2)
        return as_logits(self.classifier(F.scaled_dot_product_attention(query, key, value).mean(dim=1)))
