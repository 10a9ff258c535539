"""What the stages share that ask a VLM about each post by itself."""

from collections.abc import Sequence

from PIL import Image

from xpose_ray.engine.stage import Plan
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.vlm_stage import VlmStage
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.units import Row, Unit


class PostVlmStage(VlmStage):
    """One unit for each post, on the model and pool of `claims`."""

    def __init__(self, context: Context, enabled: bool) -> None:
        claims = context.settings[ClaimsSettings]
        super().__init__(context, StageSettings(enabled=enabled, pool=claims.pool), claims.vlm, "claims")

    def plan(self, posts: Sequence[Row]) -> Plan:
        plan = {}
        for post in posts:
            task = (post["text"], post["images"][: self.vlm_settings.max_images])
            plan[post["post_id"]] = [self.unit(post["post_id"], [post["post_id"], task], task)]
        return plan

    def texts_and_images(self, units: Sequence[Unit]) -> list[tuple[str, list[Image.Image]]]:
        return [(text, self.load_images(images)) for text, images in (unit.task for unit in units)]
