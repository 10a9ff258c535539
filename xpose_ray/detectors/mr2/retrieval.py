"""MR2's retrieval-based model (equations 1 to 4): the text attends to excerpts, and the image to found images.

B posts, n slots for evidence, D a vector's width.
"""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.common.routes import ROUTES
from xpose_ray.detectors.base import Batch, DetectorSpec
from xpose_ray.detectors.mr2.base import Mr2Detector, StepSettings, scaled


class RetrievalSettings(StepSettings):
    width: PositiveInt = 1024
    """The hidden width of the classifier."""
    with_post: bool = True
    """Whether the classifier also sees the post's own vectors. Equation 4 has only the evidence."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of the classifier's inputs and hidden units that is dropped in training."""


class EvidenceAttention(nn.Module):
    """Equation 2. The items are weighted and not summed, since the paper's classifier takes n * D numbers."""

    def __init__(self, post_width: int, item_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(post_width, item_width, bias=False)
        self.key = nn.Linear(item_width, item_width, bias=False)

    def forward(self, post: Tensor, items: Tensor) -> Tensor:
        """[B, n * D] from items [B, n, D], which zeros pad."""
        # The same product as with every item projected, for 1/n of the arithmetic.
        scores = torch.einsum("bd,bnd->bn", self.query(post) @ self.key.weight, items) / items.shape[2] ** 0.5
        weights = scores.masked_fill(~items.any(dim=2), torch.finfo(scores.dtype).min).softmax(dim=1)
        return (weights[..., None] * items).flatten(1)


class Retrieval(Mr2Detector):
    Settings = RetrievalSettings

    def __init__(self, own: RetrievalSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        settings, widths = spec.settings, spec.widths
        self.m, self.m_visual = settings.m, settings.m_visual or 0
        self.axes = [axis for axis, route in enumerate(ROUTES) if route in settings.routes and self.m]
        self.with_post = own.with_post or not (self.axes or self.m_visual)
        self.textual = EvidenceAttention(widths.text, widths.evidence) if self.axes else None
        self.visual = EvidenceAttention(widths.image, widths.image) if self.m_visual else None
        evidence = len(self.axes) * self.m * widths.evidence + self.m_visual * widths.image
        self.classifier = nn.Sequential(
            nn.Dropout(own.dropout),
            nn.Linear(evidence + self.with_post * (widths.text + widths.image), own.width),
            nn.ReLU(),
            nn.Dropout(own.dropout),
            nn.Linear(own.width, spec.classes),
        )

    def forward(self, batch: Batch) -> Tensor:
        text, image = scaled(batch.text), scaled(batch.image)
        parts = [text, image] if self.with_post else []
        if self.textual:
            excerpts = batch.padded_evidence[:, self.axes]
            in_m_slots = F.pad(excerpts, (0, 0, 0, self.m - excerpts.shape[2]))
            parts.append(self.textual(text, scaled(in_m_slots).flatten(1, 2)))
        if self.visual:
            assert batch.visual is not None, "`Examples.seen_by` gives it `m_visual` slots"
            parts.append(self.visual(image, scaled(batch.visual)))
        return self.classifier(torch.cat(parts, dim=1))
