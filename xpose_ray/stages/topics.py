"""Topics: one unit for each post."""

from collections.abc import Sequence

from xpose_ray.errors import ItemError
from xpose_ray.evidence.settings import ClaimsSettings
from xpose_ray.evidence.topics import CODES, choose_topics, topics_recipe
from xpose_ray.models import ModelPins
from xpose_ray.stages.post_vlm import PostVlmStage
from xpose_ray.vlm.backends import load_vlm
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class TopicsStage(PostVlmStage):
    name = "topics"
    serves_imported_evidence = True

    def __init__(self, workspace: Workspace, claims: ClaimsSettings, pins: ModelPins) -> None:
        """Borrows the model and pool of the claims stage, even when that one is off."""
        super().__init__(workspace, claims, pins, enabled=True)
        self.recipe = digest(self.name, self._model_recipe, topics_recipe())
        self.summary = f"IPTC, by {self.summary}"

    def load(self) -> None:
        self._vlm = load_vlm(self._vlm_settings)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        posts = self.texts_and_images(units)
        return [
            Outcome.failed(topic)
            if isinstance(topic, ItemError)
            else Outcome.ok(topics=[{"post_id": unit.item_id, "topic": topic, "code": CODES[topic]}])
            for unit, topic in zip(units, choose_topics(self._vlm, posts), strict=True)
        ]
