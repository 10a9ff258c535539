"""Stances: one unit for each post and quote."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings.weighing import WEIGHTS, stance_of
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.evidence.stances.measuring import measure
from xpose_ray.evidence.stances.quotes import QUOTE_FIELDS, Quote, quotes_of
from xpose_ray.evidence.stances.roles import roles_by
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to what is measured should redo stored stances.
STANCES_VERSION = 5


class StanceTask(NamedTuple):
    post_id: str
    said: str
    quote: Quote


class StancesStage(Stage):
    name = "stances"
    reads = ("image_texts", "found", "excerpts")
    writes = ("stances",)
    derives: ClassVar = {"quotes": QUOTE_FIELDS}

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, context.settings[StancesSettings])
        self._excluded = context.excluded
        self._models = InferenceModels.pinned(context.settings, context.pins)
        self.recipe = digest(self.name, STANCES_VERSION, self._models.recipe, WEIGHTS)
        self.summary = "whether each quote supports or refutes its post"

    def plan(self, posts: Sequence[Row]) -> Plan:
        plan = {}
        for post in posts:
            post_id, quotes = post["post_id"], quotes_of(post, said := statement(post), self._excluded)
            post["quotes"] = [quote._asdict() for quote in quotes]
            tasks = (StanceTask(post_id, said, quote) for quote in quotes)
            plan[post_id] = [self.unit(f"{post_id} {t.quote.source or t.quote.page_id}", t, t) for t in tasks]
        return plan

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Quotes of one length go together, so that little work goes into padding."""
        return super().batches(sorted(units, key=lambda unit: len(unit.task.quote.text)))

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        cases = [(task.said, task.quote) for task in tasks]
        return list(map(_outcome, tasks, measure(cases, roles_by(self._models.encoder), self._models.score)))


def _outcome(task: StanceTask, readings: list[Row]) -> Outcome:
    row = {"post_id": task.post_id, "page_id": task.quote.page_id, "text": task.quote.text, "readings": readings}
    return Outcome.ok(stances=[row | stance_of(readings)])
