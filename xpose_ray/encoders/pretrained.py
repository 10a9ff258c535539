"""Hugging Face's text and image models as towers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.utils import logging

from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import quantize_linears, quickest
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.settings import ImageModel, TextModel
from xpose_ray.settings import ModelRef


def pretrained(auto_class: Any, source: ModelRef, **options: Any) -> Any:
    """Unless told not to, transformers offers to run the repository's code, and a stranger may have chosen it."""
    # Hides the bar for reading weights from disk, and not the hub's for a download.
    hook = logging.set_tqdm_hook(lambda bar, arguments, keywords: bar(*arguments, **keywords | {"disable": True}))
    try:
        return auto_class.from_pretrained(source.model, revision=source.revision, trust_remote_code=False, **options)
    finally:
        logging.set_tqdm_hook(hook)


class HfTower(torch.nn.Module):
    """Maps a list of inputs to [inputs, width]. One that a detector will `fine_tune` starts in float32 on the CPU."""

    preparer: ClassVar[str]
    """The class that prepares its inputs, by name, so that a text tower does not import the image processors."""

    def __init__(self, settings: TextModel | ImageModel, prefer_int8: bool = False, fine_tune: bool = False) -> None:
        super().__init__()
        self.settings: Any = settings
        self.prepare = pretrained(getattr(transformers, self.preparer), settings)
        device, precision = (torch.device("cpu"), "fp32") if fine_tune else (pick_device(), settings.precision)
        precision = quickest(precision, device) if prefer_int8 else precision
        self.model = pretrained(transformers.AutoModel, settings, dtype=pick_dtype(device, precision)).to(device).eval()
        if precision == "int8":
            quantize_linears(self.model)


class HfTextTower(HfTower):
    preparer = "AutoTokenizer"

    def forward(self, texts: Sequence[str]) -> torch.Tensor:
        return self._pooled(self._token_ids(texts))

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 [texts, width], not normalised. `texts` is not empty."""
        ids = self._token_ids(texts)
        return embed_by_length(list(map(len, ids)), lambda rows: self._pooled([ids[row] for row in rows]).cpu().numpy())

    def _token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        prefix, max_tokens = self.settings.prefix, min(self.settings.max_tokens, self.prepare.model_max_length)
        return self.prepare([prefix + text for text in texts], truncation=True, max_length=max_tokens)["input_ids"]

    def _pooled(self, token_ids: list[list[int]]) -> torch.Tensor:
        batch = self.prepare.pad({"input_ids": token_ids}, padding_side="right", return_tensors="pt")
        batch = batch.to(self.model.device)
        states, mask = self.model(**batch).last_hidden_state.float(), batch["attention_mask"]
        if self.settings.pooling == "cls":
            return states[:, 0]
        if self.settings.pooling == "last":
            return states[torch.arange(len(states)), mask.sum(1) - 1]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class HfImageTower(HfTower):
    preparer = "AutoImageProcessor"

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
