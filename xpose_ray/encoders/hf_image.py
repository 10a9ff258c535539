"""A Hugging Face image model as an image tower."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import quantize_linears, quickest
from xpose_ray.encoders.pretrained import pretrained
from xpose_ray.encoders.settings import ImageModel


class HfImageTower:
    def __init__(self, settings: ImageModel, prefer_int8: bool = False) -> None:
        self._device = pick_device()
        precision = quickest(settings.precision, self._device) if prefer_int8 else settings.precision
        self._dtype = pick_dtype(self._device, precision)
        self._processor = pretrained(AutoImageProcessor, settings)
        model = pretrained(AutoModel, settings, dtype=self._dtype)
        self._model = model.to(self._device).eval()
        if precision == "int8":
            quantize_linears(self._model)

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        return self._processor(images=image, return_tensors="pt")["pixel_values"][0]

    @torch.inference_mode()
    def embed_pixels(self, pixels: Sequence[torch.Tensor]) -> np.ndarray:
        """Returns float32 [images, width], not normalised."""
        batch = torch.stack(list(pixels)).to(self._device, self._dtype)
        return pooled(self._model(pixel_values=batch).last_hidden_state.float()).cpu().numpy()


def pooled(states: torch.Tensor) -> torch.Tensor:
    # Not `pooler_output`: ViT's checkpoints leave that layer random, and so different at every load.
    return states[:, 0] if states.ndim == 3 else states.mean((2, 3))
