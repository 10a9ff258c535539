"""Claims: one unit for each post."""

from collections.abc import Sequence
from dataclasses import asdict

from xpose_ray.errors import ItemError
from xpose_ray.evidence.brevity import BriefVlm
from xpose_ray.evidence.claims import write_claims
from xpose_ray.evidence.settings import ClaimsSettings
from xpose_ray.models import ModelPins
from xpose_ray.stages.post_vlm import PostVlmStage
from xpose_ray.vlm.backends import load_vlm
from xpose_ray.vlm.prompts import claims_recipe
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class ClaimsStage(PostVlmStage):
    name = "claims"

    def __init__(self, workspace: Workspace, settings: ClaimsSettings, pins: ModelPins) -> None:
        super().__init__(workspace, settings, pins, settings.enabled)
        self._max_queries = settings.max_queries
        self._reply_scale = settings.reply_scale
        self.recipe = digest(self.name, self._model_recipe, claims_recipe(), settings.max_queries, settings.reply_scale)

    def load(self) -> None:
        self._vlm = BriefVlm(load_vlm(self._vlm_settings), self._reply_scale)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        posts = self.texts_and_images(units)
        return [
            Outcome.failed(claim)
            if isinstance(claim, ItemError)
            else Outcome.ok(claims=[{"post_id": unit.item_id, **asdict(claim)}])
            for unit, claim in zip(units, write_claims(self._vlm, posts, self._max_queries), strict=True)
        ]
