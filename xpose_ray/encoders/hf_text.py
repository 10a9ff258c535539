"""A Hugging Face text model as a text tower."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.linear import quantize_linears
from xpose_ray.encoders.settings import TextModel
from xpose_ray.hardware import pick_device, pick_dtype


class HfTextTower:
    def __init__(self, settings: TextModel) -> None:
        self._settings = settings
        self._device = pick_device()
        self._tokenizer = AutoTokenizer.from_pretrained(settings.model, revision=settings.revision)
        dtype = pick_dtype(self._device, settings.precision)
        model = AutoModel.from_pretrained(settings.model, revision=settings.revision, dtype=dtype)
        self._model = model.to(self._device).eval()
        if settings.precision == "int8":
            quantize_linears(self._model)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 [texts, width], not normalised. `texts` is not empty."""
        max_tokens = min(self._settings.max_tokens, self._tokenizer.model_max_length)
        prefixed = [self._settings.prefix + text for text in texts]
        token_ids = self._tokenizer(prefixed, truncation=True, max_length=max_tokens)["input_ids"]
        return embed_by_length([len(ids) for ids in token_ids], lambda rows: self._embed([token_ids[i] for i in rows]))

    @torch.inference_mode()
    def _embed(self, token_ids: list[list[int]]) -> np.ndarray:
        batch = self._tokenizer.pad({"input_ids": token_ids}, padding_side="right", return_tensors="pt")
        batch = batch.to(self._device)
        states = self._model(**batch).last_hidden_state.float()
        if self._settings.pooling == "cls":
            return states[:, 0].cpu().numpy()
        if self._settings.pooling == "last":
            return states[torch.arange(len(states)), batch["attention_mask"].sum(1) - 1].cpu().numpy()
        mask = batch["attention_mask"].unsqueeze(-1)
        return ((states * mask).sum(1) / mask.sum(1).clamp(min=1)).cpu().numpy()
