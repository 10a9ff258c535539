"""Zero-shot judgements: one unit for each post, so that no answer is paid for twice."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from xpose_ray.errors import ItemError
from xpose_ray.evidence import vlm_judge
from xpose_ray.evidence.judge_settings import JudgeSettings
from xpose_ray.evidence.judgement import Case
from xpose_ray.evidence.spending import SpendingSettings
from xpose_ray.models import ModelPins, identity
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Group, Plan
from xpose_ray.stages.vlm_model import Demand, VlmStage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class JudgeStage(VlmStage):
    """No part of a build. Its group's posts bring their `quotes`, since those depend on the view."""

    name = "judge"

    def __init__(
        self, workspace: Workspace, settings: JudgeSettings, spending: SpendingSettings, pins: ModelPins
    ) -> None:
        self._uses_vlm = settings.kind == "vlm"
        vlm = settings.vlm if self._uses_vlm else None
        super().__init__(workspace, StageSettings(pool=settings.pool), vlm, self.name, spending, pins)
        if self._uses_vlm:
            self._ranks = settings.vlm.backend != "endpoint" if settings.rank_quotes is None else settings.rank_quotes
            self.recipe = digest(self.name, self.model_recipe, vlm_judge.PROMPT, vlm_judge.SCHEMA, self._ranks)
        else:
            self._entailment = pins.pin(settings.entailment, "judge.entailment.model")
            self.recipe = digest(self.name, identity(self._entailment))
        self.summary = (settings.vlm if self._uses_vlm else settings.entailment).model

    def plan(self, group: Group) -> Plan:
        plan = {}
        for post in group.posts:
            task = (
                post["text"],
                post["images"][: self.vlm_settings.max_images if self._uses_vlm else 0],
                post["quotes"],
            )
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def demand(self, unit: Unit) -> Demand:
        text, images, quotes = unit.task
        requests = 1 + len(quotes) * self._ranks
        return Demand(requests, "\n".join([text, *quotes]), 0, len(images), requests * vlm_judge.REPLY_TOKENS)

    def load(self) -> None:
        super().load()
        if self._uses_vlm:
            self._judge: Any = vlm_judge.VlmJudge(self.vlm, self._ranks)
        else:
            from xpose_ray.evidence.entailment import EntailmentJudge

            self._judge = EntailmentJudge(self._entailment)

    def answer(self, units: Sequence[Unit]) -> list[Outcome]:
        cases = [
            Case(text, self.load_images(images, self.vlm_settings.max_image_side_px) if images else [], quotes)
            for text, images, quotes in (unit.task for unit in units)
        ]
        return [
            Outcome.failed(judgement)
            if isinstance(judgement, ItemError)
            else Outcome.ok(judgements=[{"post_id": unit.item_id, **asdict(judgement)}])
            for unit, judgement in zip(units, self._judge.judge(cases), strict=True)
        ]
