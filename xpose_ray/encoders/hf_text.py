"""A Hugging Face text model as a text tower."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoTokenizer

from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.pretrained import HfTower


class HfTextTower(HfTower):
    preparer_class = AutoTokenizer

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
