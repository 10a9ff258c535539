"""Towers as float32 torch modules, for detectors that fine-tune them. Each maps a list to [items, width]."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from xpose_ray.encoders.pretrained import pretrained
from xpose_ray.encoders.settings import ClipModel, ImageModel, TextModel

PROBE = Image.new("RGB", (32, 32))


class TrainableTower(nn.Module):
    def __init__(self, model: nn.Module, probe: str | Image.Image) -> None:
        super().__init__()
        self.model: Any = model.eval()
        with torch.no_grad():
            self.width: int = self([probe]).shape[1]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class HfText(TrainableTower):
    def __init__(self, settings: TextModel) -> None:
        from transformers import AutoModel, AutoTokenizer

        self._settings = settings
        self._tokenizer = pretrained(AutoTokenizer, settings)
        super().__init__(pretrained(AutoModel, settings, dtype=torch.float32), "a")

    def forward(self, texts: Sequence[str]) -> Tensor:
        from xpose_ray.encoders.hf_text import pooled, tokenize

        ids = {"input_ids": tokenize(self._tokenizer, self._settings, texts)}
        batch = self._tokenizer.pad(ids, padding_side="right", return_tensors="pt").to(self.device)
        return pooled(self.model(**batch).last_hidden_state, batch["attention_mask"], self._settings)


class HfImage(TrainableTower):
    def __init__(self, settings: ImageModel) -> None:
        from transformers import AutoImageProcessor, AutoModel

        self._processor = pretrained(AutoImageProcessor, settings)
        model = pretrained(AutoModel, settings, dtype=torch.float32)
        super().__init__(model, PROBE)

    def forward(self, images: Sequence[Image.Image]) -> Tensor:
        from xpose_ray.encoders.hf_image import pooled

        pixels = self._processor(images=list(images), return_tensors="pt")["pixel_values"]
        return pooled(self.model(pixel_values=pixels.to(self.device)).last_hidden_state)


class ClipText(TrainableTower):
    def __init__(self, model: nn.Module, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        super().__init__(model, "a")

    def forward(self, texts: Sequence[str]) -> Tensor:
        return self.model.encode_text(self._tokenizer(list(texts)).to(self.device))


class ClipImage(TrainableTower):
    def __init__(self, visual: nn.Module, transform: Any) -> None:
        self._transform = transform
        super().__init__(visual, PROBE)

    def forward(self, images: Sequence[Image.Image]) -> Tensor:
        return self.model(torch.stack(list(map(self._transform, images))).to(self.device))


def trainable_towers(
    text: TextModel | ClipModel | None, image: ImageModel | ClipModel | None
) -> tuple[TrainableTower | None, TrainableTower | None]:
    """A CLIP model gives both."""
    if isinstance(text, ClipModel):
        from xpose_ray.encoders.clip import clip_tokenizer, create_clip

        model, transform = create_clip(text, torch.float32)
        for weight in model.parameters():
            # As loaded, it is a view of the whole weights file, which a checkpoint would then hold.
            weight.data = weight.data.clone()
        # Taken out of the model, since a weights file cannot hold one tensor under two names.
        visual, model.visual = model.visual, nn.Identity()
        return ClipText(model, clip_tokenizer(text)), ClipImage(visual, transform)
    return HfText(text) if text else None, HfImage(image) if isinstance(image, ImageModel) else None
