"""Stances: one unit for each post and quote."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from xpose_ray.common.model_pins import identity
from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text.stage import statements
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.evidence.stances.quotes import Quote, quotes_of
from xpose_ray.evidence.stances.weighing import (
    Stance,
    claims_to_ask,
    hypothesis,
    stance_from_scores,
    stance_from_selector,
)
from xpose_ray.settings import ModelRef
from xpose_ray.text.languages import detect_language
from xpose_ray.text.posts import claims_of
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit

if TYPE_CHECKING:
    from xpose_ray.evidence.stances.inference import InferenceModel

# Part of the recipe: raise it when a change to the rules should redo stored stances.
STANCES_VERSION = 1
WORTH_REVERSING = 0.25


class StanceTask(NamedTuple):
    post_id: str
    claims: Sequence[str]
    quote: Quote


class StancesStage(Stage):
    name = "stances"
    reads = ("image_text", "snippets", "excerpts", "captions")

    def __init__(self, context: Context) -> None:
        settings = context.settings[StancesSettings]
        super().__init__(context.workspace, settings)
        self._excluded = context.excluded
        self._english = context.pins.pin(settings.english, "stances.english.model")
        self._multilingual = context.pins.pin(settings.multilingual, "stances.multilingual.model")
        self.recipe = digest(self.name, STANCES_VERSION, identity(self._english), identity(self._multilingual))
        self.summary = "whether each quote supports or refutes its post"

    def plan(self, group: Group) -> Plan:
        said = statements(group)
        # The findings cite these quotes.
        group.memo[self.name] = quotes = quotes_of(group, said, self._excluded)
        return {
            post_id: [self._unit(StanceTask(post_id, claims_of(said[post_id]), quote)) for quote in own]
            for post_id, own in quotes.items()
        }

    def _unit(self, task: StanceTask) -> Unit:
        """Where no model is needed the outcome is known at once, and no worker is started for it."""
        post_id, claims, quote = task
        item_id = f"{post_id} {quote.source or quote.page_id}"
        if quote.selector_stance:
            return self.unit(item_id, task, _outcome(task, stance_from_selector(claims, quote)))
        asked = claims_to_ask(claims, quote)
        return self.unit(item_id, task, task._replace(claims=asked) if asked else _outcome(task, Stance()))

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Quotes of one length go together, so that little work goes into padding."""
        return super().batches(sorted(units, key=lambda unit: len(unit.task.quote.text)))

    def load(self) -> None:
        """A model is loaded when a quote first needs it, so that posts in one language download one."""
        self._models: dict[ModelRef, InferenceModel] = {}

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        asked = [{claim: (task.quote.text, hypothesis(claim, task.quote)) for claim in task.claims} for task in tasks]
        pairs = list(dict.fromkeys(pair for own in asked for pair in own.values()))
        english = [pair for pair in pairs if all(map(_is_english, pair))]
        others = [pair for pair in pairs if pair not in english]
        scores = self._scores(self._english, english) | self._scores(self._multilingual, others)
        # A true contradiction holds both ways, and the weaker model's false ones often do not.
        doubted = [(claim, quote) for quote, claim in others if scores[quote, claim][1] > WORTH_REVERSING]
        for (claim, quote), (_, reverse) in self._scores(self._multilingual, doubted).items():
            scores[quote, claim][1] = (scores[quote, claim][1] + reverse) / 2
        return [
            _outcome(task, stance_from_scores(task.quote, {claim: scores[pair] for claim, pair in own.items()}))
            for task, own in zip(tasks, asked, strict=True)
        ]

    def _scores(self, source: ModelRef, pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], list[float]]:
        from xpose_ray.evidence.stances.inference import InferenceModel

        if not pairs:
            return {}
        if source not in self._models:
            self._models[source] = InferenceModel(source)
        return dict(zip(pairs, self._models[source].score(pairs).tolist(), strict=True))


def _is_english(text: str) -> bool:
    language = detect_language(text)
    return language == "en" if language else text.isascii()


def _outcome(task: StanceTask, stance: Stance) -> Outcome:
    quote = {"post_id": task.post_id, "page_id": task.quote.page_id, "text": task.quote.text}
    return Outcome.ok(stances=[quote | stance._asdict()])
