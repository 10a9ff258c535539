"""MUSE (Papadopoulos et al.): a small network over six similarities between a post and its best evidence.

B posts.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector, as_logits, output_count
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.detectors.widths import Widths
from xpose_ray.settings import Section

SIMILARITIES = 6


class MuseSettings(Section):
    width: PositiveInt = 768
    """The width of the two hidden layers."""


class Muse(Detector):
    Settings = MuseSettings

    def __init__(self, settings: DetectorSettings, widths: Widths, classes: int) -> None:
        super().__init__(classes)
        width = settings.own(MuseSettings).width
        self.network = nn.Sequential(
            nn.Linear(SIMILARITIES, width),
            nn.GELU(),
            nn.Linear(width, width),
            nn.GELU(),
            nn.Linear(width, output_count(classes)),
        )

    def forward(self, batch: Batch) -> Tensor:
        return as_logits(self.network(similarities(batch)))


def similarities(batch: Batch) -> Tensor:
    """[B, 6] cosines: of image and text, of each with each route's best item, and of those two; 0 for a missing one."""
    by_text, by_image = batch.padded_evidence[:, :, 0].unbind(dim=1)
    image, text = batch.image_query * batch.has_image[:, None], batch.text_query
    pairs = [(image, by_image), (text, by_image), (image, by_text), (text, by_text), (by_image, by_text)]
    return torch.stack([batch.text_image_cosine, *(F.cosine_similarity(*pair) for pair in pairs)], dim=1)
