"""MUSE (Papadopoulos et al.): a small network over six similarities between a post and its best evidence.

B posts.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits
from xpose_ray.detectors.layers import mlp
from xpose_ray.settings import Section

SIMILARITIES = 6


class MuseSettings(Section):
    width: PositiveInt = 768
    """The width of the two hidden layers."""


class Muse(Detector):
    Settings = MuseSettings

    def __init__(self, own: MuseSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.network = mlp(nn.GELU, SIMILARITIES, own.width, own.width, spec.outputs)

    def forward(self, batch: Batch) -> Tensor:
        return as_logits(self.network(similarities(batch)))


def similarities(batch: Batch) -> Tensor:
    """[B, 6] cosines: of image and text, of each with each route's best item, and of those two; 0 for a missing one."""
    best = batch.padded_evidence[:, :, 0]
    image, text = batch.image_query * batch.has_image[:, None], batch.text_query
    if batch.visual is None:
        by_text, by_image = best.unbind(dim=1)
        for_image = image, by_image
    else:
        # The best found image takes the image route's place, and the excerpt nearest to the text the text route's.
        nearness = F.cosine_similarity(best, text[:, None], dim=2).masked_fill(~batch.present[:, :, 0], -2)
        by_text = best.take_along_dim(nearness.argmax(dim=1)[:, None, None], dim=1)[:, 0]
        by_image = batch.visual[:, 0] if batch.visual_comparable_with_texts else torch.zeros_like(text)
        for_image = batch.image, batch.visual[:, 0]
    pairs = [for_image, (text, by_image), (image, by_text), (text, by_text), (by_image, by_text)]
    return torch.stack([batch.text_image_cosine, *(F.cosine_similarity(*pair) for pair in pairs)], dim=1)
