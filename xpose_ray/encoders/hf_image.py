"""A Hugging Face image model as an image tower."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor

from xpose_ray.encoders.pretrained import HfTower


class HfImageTower(HfTower):
    preparer_class = AutoImageProcessor

    def forward(self, images: Sequence[Image.Image]) -> torch.Tensor:
        return self._pooled(list(map(self.preprocess, images)))

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        return self.prepare(images=image, return_tensors="pt")["pixel_values"][0]

    @torch.inference_mode()
    def embed_pixels(self, pixels: Sequence[torch.Tensor]) -> np.ndarray:
        """Returns float32 [images, width], not normalised."""
        return self._pooled(list(pixels)).cpu().numpy()

    def _pooled(self, pixels: list[torch.Tensor]) -> torch.Tensor:
        batch = torch.stack(pixels).to(self.model.device, self.model.dtype)
        states = self.model(pixel_values=batch).last_hidden_state.float()
        # Not `pooler_output`: ViT's checkpoints leave that layer random, and so different at every load.
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))
