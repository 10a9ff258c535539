"""A stand-in for ECENet, built from its abstract: coarse and fine attention within each route, then joint reasoning.

B posts, W the hidden width.
"""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits
from xpose_ray.detectors.layers import EncoderSize, encoder, head
from xpose_ray.detectors.sets import Sets


class EceNetSettings(EncoderSize):
    width: int = Field(default=512, ge=2)
    """The width that the inputs are projected to."""
    layers: PositiveInt = 1
    """Encoder layers over the three tokens: the image's, the text's and the pair's."""


class CoarseAndFine(nn.Module):
    """A gated blend of attention with a weight for each item, and with one for each item and channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Linear(3 * width, width, bias=False), nn.Tanh(), nn.Linear(width, width, bias=False)
        )
        self.gate = nn.Linear(2 * width, width, bias=False)
        self.norm = nn.LayerNorm(width)

    def forward(self, query: Tensor, items: Sets) -> Tensor:
        """[B, W] from a query [B, W]."""
        asked, found = items.spread(query), items.vectors
        coarse = items.sum(items.softmax(items.dot(query) * query.shape[1] ** -0.5) * found)
        fine = items.sum(items.softmax(self.score(torch.cat([asked, found, asked * found], dim=1))) * found)
        gate = self.gate(torch.cat([coarse, fine], dim=1)).sigmoid()
        return self.norm(query + gate * coarse + (1 - gate) * fine)


class EceNet(Detector):
    Settings = EceNetSettings

    def __init__(self, own: EceNetSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.text, self.image, self.evidence = (nn.Linear(given, own.width) for given in spec.widths)
        self.read_image, self.read_text = CoarseAndFine(own.width), CoarseAndFine(own.width)
        self.pair = nn.Linear(3 * own.width, own.width)
        self.encoder = encoder(own, norm_first=False)
        self.head = head(own, spec.outputs)

    def forward(self, batch: Batch) -> Tensor:
        image, text = self.image(batch.image), self.text(batch.text)
        image_side, text_side = Sets.sides(batch)
        tokens = [
            self.read_image(image, image_side.map(self.evidence if batch.visual is None else self.image)),
            self.read_text(text, text_side.map(self.evidence)),
            self.pair(torch.cat([image, text, image * text], dim=1)),
        ]
        encoded = self.encoder(Sets.sequence(tokens))
        return as_logits(self.head(encoded.mean(encoded.vectors)))
