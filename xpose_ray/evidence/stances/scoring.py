"""Gives each premise and hypothesis to the inference model for their language."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xpose_ray.common.model_pins import ModelPins, identity
from xpose_ray.encoders.settings import TextModel
from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.excerpts import ExcerptsSettings
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.settings import ModelRef
from xpose_ray.text.languages import detect_language

WORTH_REVERSING = 0.25

Pair = tuple[str, str]


@dataclass(frozen=True)
class InferenceModels:
    english: ModelRef
    multilingual: ModelRef
    encoder: TextModel
    """For the roles of sentences."""

    @classmethod
    def pinned(cls, settings: AllSettings, pins: ModelPins) -> "InferenceModels":
        own = settings[StancesSettings]
        return cls(
            pins.pin(own.english, "stances.english.model"),
            pins.pin(own.multilingual, "stances.multilingual.model"),
            pins.pin(settings[ExcerptsSettings].ranker.encoder, "excerpts.ranker.encoder.model"),
        )

    @property
    def recipe(self) -> list[str]:
        return [identity(self.english), identity(self.multilingual), identity(self.encoder)]

    def score(self, asked: Iterable[Pair]) -> dict[Pair, list[float]]:
        """The probabilities that each premise entails, and that it contradicts, its hypothesis."""
        pairs = list(dict.fromkeys(asked))
        english = [pair for pair in pairs if all(map(_is_english, pair))]
        others = [pair for pair in pairs if pair not in english]
        scores = _scores(self.english, english) | _scores(self.multilingual, others)
        # A true contradiction holds both ways, and the weaker model's false ones often do not.
        doubted = [(statement, quote) for quote, statement in others if scores[quote, statement][1] > WORTH_REVERSING]
        for (statement, quote), (_, reverse) in _scores(self.multilingual, doubted).items():
            scores[quote, statement][1] = (scores[quote, statement][1] + reverse) / 2
        return scores

    def entailments(self, pairs: Sequence[Pair]) -> list[float]:
        """For English hypotheses about premises in any language, all by one model so that one threshold serves."""
        return [entailment for entailment, _ in _scores(self.multilingual, pairs).values()]


def _scores(source: ModelRef, pairs: Sequence[Pair]) -> dict[Pair, list[float]]:
    if not pairs:
        return {}
    from xpose_ray.evidence.stances.inference import inference_model

    return dict(zip(pairs, inference_model(source).score(pairs).tolist(), strict=True))


def _is_english(text: str) -> bool:
    language = detect_language(text)
    return language == "en" if language else text.isascii()
