"""A Hugging Face text model as a text tower."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import quantize_linears, quickest
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.pretrained import pretrained
from xpose_ray.encoders.settings import TextModel


class HfTextTower:
    def __init__(self, settings: TextModel, prefer_int8: bool = False) -> None:
        self._settings = settings
        self._device = pick_device()
        self._tokenizer = pretrained(AutoTokenizer, settings)
        precision = quickest(settings.precision, self._device) if prefer_int8 else settings.precision
        model = pretrained(AutoModel, settings, dtype=pick_dtype(self._device, precision))
        self._model = model.to(self._device).eval()
        if precision == "int8":
            quantize_linears(self._model)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 [texts, width], not normalised. `texts` is not empty."""
        token_ids = tokenize(self._tokenizer, self._settings, texts)
        return embed_by_length([len(ids) for ids in token_ids], lambda rows: self._embed([token_ids[i] for i in rows]))

    @torch.inference_mode()
    def _embed(self, token_ids: list[list[int]]) -> np.ndarray:
        batch = self._tokenizer.pad({"input_ids": token_ids}, padding_side="right", return_tensors="pt")
        batch = batch.to(self._device)
        states = self._model(**batch).last_hidden_state.float()
        return pooled(states, batch["attention_mask"], self._settings).cpu().numpy()


def tokenize(tokenizer: Any, settings: TextModel, texts: Sequence[str]) -> list[list[int]]:
    max_tokens = min(settings.max_tokens, tokenizer.model_max_length)
    return tokenizer([settings.prefix + text for text in texts], truncation=True, max_length=max_tokens)["input_ids"]


def pooled(states: torch.Tensor, mask: torch.Tensor, settings: TextModel) -> torch.Tensor:
    """[texts, width] from the tokens' states [texts, tokens, width], which are padded on the right."""
    if settings.pooling == "cls":
        return states[:, 0]
    if settings.pooling == "last":
        return states[torch.arange(len(states)), mask.sum(1) - 1]
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
