"""Zero-shot judgements: one unit for each post, so that no answer is paid for twice."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from xpose_ray.errors import ItemError
from xpose_ray.evidence import vlm_judge
from xpose_ray.evidence.judge_settings import JudgeSettings
from xpose_ray.evidence.judgement import Case
from xpose_ray.models import ModelPins, identity
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Group, Plan, Stage
from xpose_ray.stages.vlm_model import pin_vlm, pool_for
from xpose_ray.vlm.backends import check_setup, load_vlm
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class JudgeStage(Stage):
    """No part of a build. Its group's posts bring their `quotes`, since those depend on the view."""

    name = "judge"

    def __init__(self, workspace: Workspace, settings: JudgeSettings, pins: ModelPins) -> None:
        self._uses_vlm = settings.kind == "vlm"
        pool = pool_for(settings.vlm, settings.pool) if self._uses_vlm else settings.pool
        super().__init__(workspace, StageSettings(pool=pool))
        if self._uses_vlm:
            self._vlm, model = pin_vlm(settings.vlm, pins, self.name)
            self._ranks = self._vlm.backend != "endpoint" if settings.rank_quotes is None else settings.rank_quotes
            self.recipe = digest(self.name, model, vlm_judge.PROMPT, vlm_judge.SCHEMA, self._ranks)
        else:
            self._entailment = pins.pin(settings.entailment, "judge.entailment.model")
            self.recipe = digest(self.name, identity(self._entailment))
        self.summary = (settings.vlm if self._uses_vlm else settings.entailment).model

    def plan(self, group: Group) -> Plan:
        plan = {}
        for post in group.posts:
            task = (post["text"], post["images"][: self._vlm.max_images if self._uses_vlm else 0], post["quotes"])
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def check_setup(self) -> None:
        if self._uses_vlm:
            check_setup(self._vlm)

    def load(self) -> None:
        if self._uses_vlm:
            self._judge: Any = vlm_judge.VlmJudge(load_vlm(self._vlm), self._ranks)
        else:
            from xpose_ray.evidence.entailment import EntailmentJudge

            self._judge = EntailmentJudge(self._entailment)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        cases = [
            Case(text, self.load_images(images, self._vlm.max_image_side_px) if images else [], quotes)
            for text, images, quotes in (unit.task for unit in units)
        ]
        return [
            Outcome.failed(judgement)
            if isinstance(judgement, ItemError)
            else Outcome.ok(judgements=[{"post_id": unit.item_id, **asdict(judgement)}])
            for unit, judgement in zip(units, self._judge.judge(cases), strict=True)
        ]
