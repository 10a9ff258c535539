"""CCN, the consistency-checking network (Abdelnabi et al., 2022): a one-hop memory over each route's evidence.

B posts, W a memory's width.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits
from xpose_ray.detectors.layers import BatchNorm, resize
from xpose_ray.detectors.sets import Sets
from xpose_ray.settings import Section


class CcnSettings(Section):
    width: int = Field(default=1024, ge=2)
    """The width of the image memory and the classifier. The text memory and the pair take three quarters of it."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of each memory's query, keys and values that is dropped in training; the inputs lose half as much."""


class Memory(nn.Module):
    def __init__(self, item_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.key, self.value = (
            nn.Sequential(nn.Linear(item_width, width), nn.ReLU(), nn.Dropout(dropout)) for _ in range(2)
        )
        self.dropout = nn.Dropout(dropout)
        self.norm = BatchNorm(width)

    def forward(self, query: Tensor, items: Sets) -> Tensor:
        """[B, W] from a query [B, W]."""
        query = self.dropout(query)
        weights = items.softmax(items.map(self.key).dot(query))
        return self.norm(query + items.sum(weights * self.value(items.vectors)))


class Ccn(Detector):
    Settings = CcnSettings

    def __init__(self, own: CcnSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        widths, wide, narrow = spec.widths, own.width, own.width * 3 // 4
        self.dropout = nn.Dropout(own.dropout / 2)
        self.image_query = nn.Sequential(nn.Linear(widths.image, wide), nn.ReLU())
        self.image, self.text = resize(widths.image, narrow), resize(widths.text, narrow)
        self.image_memory = Memory(widths.image if spec.settings.m_visual else widths.evidence, wide, own.dropout)
        self.text_memory = Memory(widths.evidence, narrow, own.dropout)
        self.pair_norm = BatchNorm(narrow)
        self.classifier = nn.Sequential(
            nn.Linear(wide + 2 * narrow, wide), nn.ReLU(), BatchNorm(wide), nn.Linear(wide, spec.outputs)
        )

    def forward(self, batch: Batch) -> Tensor:
        image, text = self.dropout(batch.image), self.text(self.dropout(batch.text))
        image_side, text_side = Sets.sides(batch)
        branches = [
            self.image_memory(self.image_query(image), image_side.map(self.dropout)),
            self.text_memory(text, text_side.map(self.dropout)),
            self.pair_norm(F.normalize(self.image(image)) * F.normalize(text)),
        ]
        return as_logits(self.classifier(torch.cat(branches, dim=1)))
