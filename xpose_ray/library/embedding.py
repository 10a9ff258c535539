"""The vectors by which the library's texts and photos are found."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from xpose_ray.common.kept_models import kept
from xpose_ray.encoders.settings import ImageModel, TextModel

if TYPE_CHECKING:
    from xpose_ray.encoders.pretrained import HfImageTower

PHOTO_SIDE_PX = 256


def embed_texts(encoder: TextModel, texts: Sequence[str]) -> np.ndarray:
    from xpose_ray.encoders.sentence_vectors import sentence_vectors

    return sentence_vectors(encoder).embed(texts)


def embed_photos(encoder: ImageModel, images: Iterable[Image.Image]) -> np.ndarray:
    """Each is made square first, or the model's own cropping would cut off its sides."""
    tower = _image_tower(encoder)
    vectors = tower.embed_pixels([tower.preprocess(image.resize((PHOTO_SIDE_PX,) * 2)) for image in images])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9))


@kept
def _image_tower(encoder: ImageModel) -> "HfImageTower":
    from xpose_ray.encoders.pretrained import HfImageTower

    return HfImageTower(encoder, prefer_int8=True)
