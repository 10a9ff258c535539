"""Claims: one unit for each post."""

from collections.abc import Sequence
from dataclasses import asdict

from xpose_ray.errors import ItemError
from xpose_ray.evidence.brevity import BriefVlm
from xpose_ray.evidence.claims import write_claims
from xpose_ray.evidence.settings import ClaimsSettings
from xpose_ray.models import ModelPins
from xpose_ray.stages.base import Plan, Stage, Wave
from xpose_ray.stages.vlm_model import pin_vlm, pool_for
from xpose_ray.vlm.backends import check_setup, load_vlm
from xpose_ray.vlm.prompts import claims_recipe
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class ClaimsStage(Stage):
    name = "claims"

    def __init__(self, workspace: Workspace, settings: ClaimsSettings, pins: ModelPins) -> None:
        super().__init__(workspace, settings)
        self.pool = pool_for(settings.vlm, self.pool)
        self._max_queries = settings.max_queries
        self._reply_scale = settings.reply_scale
        self._vlm_settings, model = pin_vlm(settings.vlm, pins, self.name) if self.enabled else (settings.vlm, None)
        self.recipe = digest(self.name, model, claims_recipe(), settings.max_queries, settings.reply_scale)
        self.summary = f"{settings.vlm.model} on {settings.vlm.backend}"

    def plan(self, wave: Wave) -> Plan:
        plan = {}
        for post in wave.posts:
            task = (post["text"], post["images"][: self._vlm_settings.max_images])
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def check_setup(self) -> None:
        check_setup(self._vlm_settings)

    def load(self) -> None:
        self._vlm = BriefVlm(load_vlm(self._vlm_settings), self._reply_scale)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        side_px = self._vlm_settings.max_image_side_px
        posts = [(text, self.load_images(images, side_px)) for text, images in (unit.task for unit in units)]
        return [
            Outcome.failed(claim)
            if isinstance(claim, ItemError)
            else Outcome.ok(claims=[{"post_id": unit.item_id, **asdict(claim)}])
            for unit, claim in zip(units, write_claims(self._vlm, posts, self._max_queries), strict=True)
        ]
