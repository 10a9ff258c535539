"""A judge that weighs the quote which most supports a post against the one which most contradicts it."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from xpose_ray.common.hardware import pick_device
from xpose_ray.encoders.batching import embed_by_length
from xpose_ray.errors import SetupError
from xpose_ray.evidence.judge.judgement import Case, Judgement
from xpose_ray.settings import ModelRef

MAX_TOKENS = 256
LABELS = ("entailment", "contradiction")


class EntailmentJudge:
    def __init__(self, settings: ModelRef) -> None:
        self._device = pick_device()
        self._tokenizer, model = (
            kind.from_pretrained(settings.model, revision=settings.revision, trust_remote_code=False)
            for kind in (AutoTokenizer, AutoModelForSequenceClassification)
        )
        self._model = model.to(self._device).eval()
        outputs = {name.lower(): number for number, name in model.config.id2label.items()}
        if not outputs.keys() >= set(LABELS):
            raise SetupError(f"judge.entailment.model: {settings.model} has no labels {' and '.join(LABELS)}.")
        self._outputs = [outputs[name] for name in LABELS]

    def judge(self, cases: Sequence[Case]) -> list[Judgement]:
        scores = self.score([(quote, case.text) for case in cases for quote in case.quotes])
        judgements = []
        for own in np.split(scores, np.cumsum([len(case.quotes) for case in cases])[:-1]):
            whole = _probability(own)
            judgements.append(Judgement(whole, [whole - _probability(np.delete(own, n, 0)) for n in range(len(own))]))
        return judgements

    def score(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """[pairs, 2]: the probabilities that each premise entails, and that it contradicts, its hypothesis."""
        if not pairs:
            return np.zeros((0, len(LABELS)), np.float32)
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        tokens = self._tokenizer(premises, hypotheses, truncation=True, max_length=MAX_TOKENS)

        @torch.inference_mode()
        def classify(rows: list[int]) -> np.ndarray:
            batch = self._tokenizer.pad({name: [tokens[name][n] for n in rows] for name in tokens}, return_tensors="pt")
            return self._model(**batch.to(self._device)).logits.float().softmax(1)[:, self._outputs].cpu().numpy()

        return embed_by_length(list(map(len, tokens["input_ids"])), classify)


def _probability(scores: np.ndarray) -> float:
    entailed, contradicted = scores.max(axis=0, initial=0)
    return float(1 + contradicted - entailed) / 2
