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
    if batch.visual is not None:
        return _with_visual(batch, batch.visual[:, 0], image)
    pairs = [(image, by_image), (text, by_image), (image, by_text), (text, by_text), (by_image, by_text)]
    return torch.stack([batch.text_image_cosine, *(F.cosine_similarity(*pair) for pair in pairs)], dim=1)


def _with_visual(batch: Batch, found: Tensor, image: Tensor) -> Tensor:
    """The best found image takes the image route's place, and the excerpt nearest to the text the text route's."""
    text, best_of_routes = batch.text_query, batch.padded_evidence[:, :, 0]
    nearness = F.cosine_similarity(best_of_routes, text[:, None], dim=2).masked_fill(~batch.present[:, :, 0], -2)
    excerpt = best_of_routes.take_along_dim(nearness.argmax(dim=1)[:, None, None], dim=1)[:, 0]
    among_texts = found if batch.visual_comparable_with_texts else torch.zeros_like(text)
    pairs = [(batch.image, found), (text, among_texts), (image, excerpt), (text, excerpt), (among_texts, excerpt)]
    return torch.stack([batch.text_image_cosine, *(F.cosine_similarity(*pair) for pair in pairs)], dim=1)
