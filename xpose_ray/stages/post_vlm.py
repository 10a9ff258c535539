"""What the stages share that ask a VLM about each post by itself."""

from collections.abc import Sequence

from PIL import Image

from xpose_ray.evidence.settings import ClaimsSettings
from xpose_ray.models import ModelPins
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Group, Plan, Stage
from xpose_ray.stages.vlm_model import pin_vlm, pool_for
from xpose_ray.vlm.backends import check_setup
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Unit


class PostVlmStage(Stage):
    """One unit for each post, on the model and pool of `claims`."""

    def __init__(self, workspace: Workspace, claims: ClaimsSettings, pins: ModelPins, enabled: bool) -> None:
        super().__init__(workspace, StageSettings(enabled=enabled, pool=pool_for(claims.vlm, claims.pool)))
        self._vlm_settings, self._model_recipe = pin_vlm(claims.vlm, pins, "claims") if enabled else (claims.vlm, None)
        self.summary = f"{claims.vlm.model} on {claims.vlm.backend}"

    def plan(self, group: Group) -> Plan:
        plan = {}
        for post in group.posts:
            task = (post["text"], post["images"][: self._vlm_settings.max_images])
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def check_setup(self) -> None:
        check_setup(self._vlm_settings)

    def texts_and_images(self, units: Sequence[Unit]) -> list[tuple[str, list[Image.Image]]]:
        side_px = self._vlm_settings.max_image_side_px
        return [(text, self.load_images(images, side_px)) for text, images in (unit.task for unit in units)]
