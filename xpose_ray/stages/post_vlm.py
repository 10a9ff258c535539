"""What the stages share that ask a VLM about each post by itself."""

from collections.abc import Sequence

from PIL import Image

from xpose_ray.config import Config
from xpose_ray.models import ModelPins
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Group, Plan
from xpose_ray.stages.vlm_model import VlmStage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Unit


class PostVlmStage(VlmStage):
    """One unit for each post, on the model and pool of `claims`."""

    def __init__(self, workspace: Workspace, config: Config, pins: ModelPins, enabled: bool) -> None:
        settings = StageSettings(enabled=enabled, pool=config.claims.pool)
        super().__init__(workspace, settings, config.claims.vlm, "claims", config.spending, pins)

    def plan(self, group: Group) -> Plan:
        plan = {}
        for post in group.posts:
            task = (post["text"], post["images"][: self.vlm_settings.max_images])
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def texts_and_images(self, units: Sequence[Unit]) -> list[tuple[str, list[Image.Image]]]:
        side_px = self.vlm_settings.max_image_side_px
        return [(text, self.load_images(images, side_px)) for text, images in (unit.task for unit in units)]
