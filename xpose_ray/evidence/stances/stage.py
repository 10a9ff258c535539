"""Stances: one unit for each post and quote, and one for a post whose image is signed as generated."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings.by_origin import signed_as
from xpose_ray.evidence.findings.weighing import WEIGHTS, stance_of
from xpose_ray.evidence.image_origin import GENERATED
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.evidence.stances.measuring import measure
from xpose_ray.evidence.stances.presentation import PRESENTATION_VERSION, presentation_of
from xpose_ray.evidence.stances.quotes import QUOTE_FIELDS, Quote, quotes_of
from xpose_ray.evidence.stances.roles import Roles, roles_by
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to what is measured should redo stored stances.
STANCES_VERSION = 6


class StanceTask(NamedTuple):
    post_id: str
    said: str
    quote: Quote


class PresentationTask(NamedTuple):
    post_id: str
    said: str
    all_words: str


class StancesStage(Stage):
    name = "stances"
    reads = ("image_texts", "image_origins", "found", "excerpts")
    writes = ("stances", "presentations")
    plan_inputs = PRESENTATION_VERSION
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
            if signed_as(GENERATED, post["image_origins"]):
                words = "\n".join([post["text"] or "", *(row["text"] for row in post["image_texts"])])
                task = PresentationTask(post_id, said, words)
                plan[post_id].append(self.unit(post_id, [PRESENTATION_VERSION, task], task))
        return plan

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Quotes of one length go together, so that little work goes into padding."""
        of_quotes = [unit for unit in units if isinstance(unit.task, StanceTask)]
        by_length = super().batches(sorted(of_quotes, key=lambda unit: len(unit.task.quote.text)))
        return [*by_length, *([unit] for unit in units if isinstance(unit.task, PresentationTask))]

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks, roles = [unit.task for unit in units], roles_by(self._models.encoder)
        of_quotes = [task for task in tasks if isinstance(task, StanceTask)]
        readings = iter(measure([(task.said, task.quote) for task in of_quotes], roles, self._models.score))
        return [
            _outcome(task, next(readings)) if isinstance(task, StanceTask) else self._presentation(task, roles)
            for task in tasks
        ]

    def _presentation(self, task: PresentationTask, roles: Roles) -> Outcome:
        row = presentation_of(task.said, task.all_words, roles, self._models)
        return Outcome.ok(presentations=[{"post_id": task.post_id, **row}])


def _outcome(task: StanceTask, readings: list[Row]) -> Outcome:
    row = {"post_id": task.post_id, "page_id": task.quote.page_id, "text": task.quote.text, "readings": readings}
    return Outcome.ok(stances=[row | stance_of(readings)])
