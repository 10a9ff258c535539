"""Zero-shot judgements: one unit for each post, so that no answer is paid for twice."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from xpose_ray.engine.stage import Plan
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.judge import JudgeSettings, vlm_judge
from xpose_ray.evidence.vlm_stage import Demand, VlmStage
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit


class JudgeStage(VlmStage):
    """No part of a build. Its posts bring their `quotes`, since those depend on the view."""

    name = "judge"
    writes = ("judgements",)

    def __init__(self, context: Context) -> None:
        settings, self._pins = context.settings[JudgeSettings], context.pins
        super().__init__(context, StageSettings(pool=settings.pool), settings.vlm, self.name)
        self._ranks = settings.vlm.backend != "endpoint" if settings.rank_quotes is None else settings.rank_quotes
        self.recipe = digest(self.name, self.model_recipe, vlm_judge.PROMPT, vlm_judge.SCHEMA, self._ranks)
        self.summary = settings.vlm.model

    def begin(self) -> Mapping[str, Mapping[str, str]]:
        return {"revisions": self._pins.revisions}

    def plan(self, posts: Sequence[Row]) -> Plan:
        shown = self.vlm_settings.max_images
        tasks = {post["post_id"]: (post["text"], post["images"][:shown], post["quotes"]) for post in posts}
        return {post_id: [self.unit(post_id, [post_id, task], task)] for post_id, task in tasks.items()}

    def demand(self, unit: Unit) -> Demand:
        text, images, quotes = unit.task
        requests = 1 + len(quotes) * self._ranks
        return Demand(requests, "\n".join([text, *quotes]), 0, len(images), requests * vlm_judge.REPLY_TOKENS)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        cases = [
            vlm_judge.Case(text, self.load_images(images), quotes)
            for text, images, quotes in (unit.task for unit in units)
        ]
        return [
            Outcome.failed(judgement)
            if isinstance(judgement, ItemError)
            else Outcome.ok(judgements=[{"post_id": unit.item_id, **asdict(judgement)}])
            for unit, judgement in zip(units, vlm_judge.VlmJudge(self.vlm, self._ranks).judge(cases), strict=True)
        ]
