"""Stances: one unit for each post and quote, and one for a post whose image is signed as generated."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xpose_ray.engine.stage import Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings.deciding import WEIGHTS, stance_of
from xpose_ray.evidence.findings.other_evidence import signed_as
from xpose_ray.evidence.image_origin.wording import GENERATED
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.evidence.stances.measuring import measure
from xpose_ray.evidence.stances.presentation import PRESENTATION_VERSION, presentation_of
from xpose_ray.evidence.stances.quotes import QUOTE_FIELDS, Quote, quotes_of
from xpose_ray.evidence.stances.roles import roles_by
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to what is measured should redo stored stances.
STANCES_VERSION = 6


class StanceTask(NamedTuple):
    post_id: str
    said: str
    quote: Quote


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

    def units_for(self, post: Row) -> list[Unit]:
        post_id, quotes = post["post_id"], quotes_of(post, said := statement(post), self._excluded)
        post["quotes"] = [quote._asdict() for quote in quotes]
        tasks = (StanceTask(post_id, said, quote) for quote in quotes)
        units = [self.unit(f"{post_id} {task.quote.source or task.quote.page_id}", task, task) for task in tasks]
        if signed_as(GENERATED, post["image_origins"]):
            shown = (post_id, said, "\n".join([post["text"] or "", *(row["text"] for row in post["image_texts"])]))
            units.append(self.unit(post_id, [PRESENTATION_VERSION, shown], shown))
        return units

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Quotes of one length go together, so that little work goes into padding. A presentation goes alone."""
        of_quotes = [unit for unit in units if isinstance(unit.task, StanceTask)]
        by_length = super().batches(sorted(of_quotes, key=lambda unit: len(unit.task.quote.text)))
        return [*by_length, *([unit] for unit in units if not isinstance(unit.task, StanceTask))]

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks, roles = [unit.task for unit in units], roles_by(self._models.encoder)
        if isinstance(tasks[0], StanceTask):
            return list(map(_outcome, tasks, measure([(t.said, t.quote) for t in tasks], roles, self._models.score)))
        ((post_id, said, words),) = tasks
        return [Outcome.ok(presentations=[{"post_id": post_id, **presentation_of(said, words, roles, self._models)}])]


def _outcome(task: StanceTask, readings: list[Row]) -> Outcome:
    row = {"post_id": task.post_id, "page_id": task.quote.page_id, "text": task.quote.text, "readings": readings}
    return Outcome.ok(stances=[row | stance_of(readings)])
