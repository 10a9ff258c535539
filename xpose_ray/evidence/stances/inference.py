"""A natural language inference model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from xpose_ray.common.hardware import pick_device
from xpose_ray.common.kept_models import kept
from xpose_ray.common.linear import has_onednn, quantize_linears
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.encoders.pretrained import pretrained
from xpose_ray.errors import SetupError
from xpose_ray.settings import ModelRef
from xpose_ray.workspace.workspace import well_formed

MAX_TOKENS = 512
LABELS = ("entailment", "contradiction")


class InferenceModel:
    def __init__(self, source: ModelRef) -> None:
        self._device = pick_device()
        self._tokenizer = pretrained(AutoTokenizer, source)
        # In its stored type, so that the layers that are quantised never take the memory of float32.
        model = pretrained(AutoModelForSequenceClassification, source, dtype="auto")
        if has_onednn(self._device):
            quantize_linears(model)
        if self._device.type == "cpu" and model.config.model_type == "deberta-v2":
            model.set_input_embeddings(_StoredEmbedding(model.get_input_embeddings()))
        self._model = model.to(self._device, torch.float32).eval()
        if self._device.type == "cpu":
            _keep_position_projections(self._model)
        outputs = {name.lower(): number for number, name in self._model.config.id2label.items()}
        if not outputs.keys() >= set(LABELS):
            raise SetupError(f"stances: {source.model} has no labels {' and '.join(LABELS)}. Name an inference model.")
        self._outputs = [outputs[name] for name in LABELS]

    def score(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """[pairs, 2]: the probabilities that each premise entails, and that it contradicts, its hypothesis.

        Both are 0 for a pair that is too long, since what was cut off could reverse the rest.
        """
        scores = np.zeros((len(pairs), len(LABELS)), np.float32)
        tokens = [self._tokenizer(*well_formed(list(pair)), verbose=False) for pair in pairs]
        if fitting := [row for row, own in enumerate(tokens) if len(own["input_ids"]) <= MAX_TOKENS]:
            lengths = [len(tokens[row]["input_ids"]) for row in fitting]
            scores[fitting] = embed_by_length(lengths, lambda rows: self._classify([tokens[fitting[n]] for n in rows]))
        return scores

    @torch.inference_mode()
    def _classify(self, tokens: list[dict[str, list[int]]]) -> np.ndarray:
        batch = self._tokenizer.pad(tokens, return_tensors="pt").to(self._device)
        return self._model(**batch).logits.softmax(1)[:, self._outputs].cpu().numpy()


class _StoredEmbedding(nn.Module):
    """Converts only the rows that are looked up, so that the others are never read from their file."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self._rows = table.weight.detach()

    def forward(self, token_ids: Tensor) -> Tensor:
        return self._rows[token_ids].float()


class _KeepingProjection(nn.Module):
    """A linear layer that remembers its output for one input."""

    def __init__(self, layer: nn.Module, usual: Tensor) -> None:
        super().__init__()
        self._layer, self._usual = layer, usual
        self._output: Tensor | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if not torch.equal(inputs, self._usual):
            return self._layer(inputs)
        if self._output is None:
            self._output = self._layer(inputs)
        return self._output


@torch.no_grad()
def _keep_position_projections(model: Any) -> None:
    """DeBERTa projects its table of positions in each layer for each batch, which is as much work as 85 more tokens."""
    if model.config.model_type == "deberta-v2" and (table := model.deberta.encoder.get_rel_embedding()) is not None:
        for attention in (layer.attention.self for layer in model.deberta.encoder.layer):
            attention.query_proj = _KeepingProjection(attention.query_proj, table[None])
            attention.key_proj = _KeepingProjection(attention.key_proj, table[None])


# A model is loaded when a pair first needs it, so that posts in one language download only one.
inference_model = kept(InferenceModel)
