"""Stances: one unit for each post and quote."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.evidence.stances.quotes import QUOTE_FIELDS, Quote, quotes_of
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.evidence.stances.weighing import (
    Stance,
    claims_to_ask,
    hypothesis,
    stance_from_scores,
    stance_from_selector,
)
from xpose_ray.text.posts import claims_of
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to the rules should redo stored stances.
STANCES_VERSION = 1


class StanceTask(NamedTuple):
    post_id: str
    claims: Sequence[str]
    quote: Quote


class StancesStage(Stage):
    name = "stances"
    reads = ("image_texts", "found", "excerpts")
    writes = ("stances",)
    derives: ClassVar = {"quotes": QUOTE_FIELDS}

    def __init__(self, context: Context) -> None:
        settings = context.settings[StancesSettings]
        super().__init__(context.workspace, settings)
        self._excluded = context.excluded
        self._models = InferenceModels.pinned(settings, context.pins)
        self.recipe = digest(self.name, STANCES_VERSION, self._models.recipe)
        self.summary = "whether each quote supports or refutes its post"

    def plan(self, posts: Sequence[Row]) -> Plan:
        plan = {}
        for post in posts:
            quotes, claims = quotes_of(post, said := statement(post), self._excluded), claims_of(said)
            post["quotes"] = [quote._asdict() for quote in quotes]
            plan[post["post_id"]] = [self._unit(StanceTask(post["post_id"], claims, quote)) for quote in quotes]
        return plan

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

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        asked = [{claim: (task.quote.text, hypothesis(claim, task.quote)) for claim in task.claims} for task in tasks]
        scores = self._models.score(pair for own in asked for pair in own.values())
        return [
            _outcome(task, stance_from_scores(task.quote, {claim: scores[pair] for claim, pair in own.items()}))
            for task, own in zip(tasks, asked, strict=True)
        ]


def _outcome(task: StanceTask, stance: Stance) -> Outcome:
    quote = {"post_id": task.post_id, "page_id": task.quote.page_id, "text": task.quote.text}
    return Outcome.ok(stances=[quote | stance._asdict()])
