"""Topics: one unit for each post."""

from collections.abc import Sequence

from xpose_ray.errors import ItemError
from xpose_ray.evidence.settings import ClaimsSettings
from xpose_ray.evidence.topics import CODES, choose_topics, topics_recipe
from xpose_ray.models import ModelPins
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Plan, Stage, Wave
from xpose_ray.stages.vlm_model import pin_vlm
from xpose_ray.vlm.backends import check_setup, load_vlm
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class TopicsStage(Stage):
    name = "topics"
    serves_imported_evidence = True

    def __init__(self, workspace: Workspace, claims: ClaimsSettings, pins: ModelPins) -> None:
        """Borrows the model and pool of the claims stage, even when that one is off."""
        super().__init__(workspace, StageSettings(pool=claims.pool))
        self._vlm_settings, model = pin_vlm(claims.vlm, pins, "claims")
        self.recipe = digest(self.name, model, topics_recipe())
        self.summary = f"IPTC, by {claims.vlm.model} on {claims.vlm.backend}"

    def plan(self, wave: Wave) -> Plan:
        plan = {}
        for post in wave.posts:
            task = (post["text"] or "", post["images"][: self._vlm_settings.max_images])
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def check_setup(self) -> None:
        check_setup(self._vlm_settings)

    def load(self) -> None:
        self._vlm = load_vlm(self._vlm_settings)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        side_px = self._vlm_settings.max_image_side_px
        posts = [(text, self.load_images(images, side_px)) for text, images in (unit.task for unit in units)]
        return [
            Outcome.failed(topic)
            if isinstance(topic, ItemError)
            else Outcome.ok(topics=[{"post_id": unit.item_id, "topic": topic, "code": CODES[topic]}])
            for unit, topic in zip(units, choose_topics(self._vlm, posts), strict=True)
        ]
