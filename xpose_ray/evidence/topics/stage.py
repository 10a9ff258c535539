"""Topics: one unit for each post."""

from collections.abc import Sequence

from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims.post_stage import PostVlmStage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.topics.choosing import CODES, REPLY_TOKENS, choose_topics, topics_recipe
from xpose_ray.evidence.vlm_stage import Demand
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class TopicsStage(PostVlmStage):
    name = "topics"
    writes = ("topics",)
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        """Borrows the model and pool of the claims stage, even when that one is off."""
        super().__init__(context, enabled=True)
        self.recipe = digest(self.name, self.model_recipe, topics_recipe())
        self.summary = f"IPTC, by {self.summary}"

    def demand(self, unit: Unit) -> Demand:
        text, images = unit.task
        return Demand(1, text, 0, len(images), REPLY_TOKENS)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        posts = self.texts_and_images(units)
        return [
            Outcome.failed(topic)
            if isinstance(topic, ItemError)
            else Outcome.ok(topics=[{"post_id": unit.item_id, "topic": topic, "code": CODES[topic]}])
            for unit, topic in zip(units, choose_topics(self.vlm, posts), strict=True)
        ]
