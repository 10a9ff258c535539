"""A VLM as the stages that use one need it: held at one revision, with what it adds to a recipe."""

from xpose_ray.models import ModelPins, identity
from xpose_ray.vlm.settings import VlmSettings


def pin_vlm(vlm: VlmSettings, pins: ModelPins, section: str) -> tuple[VlmSettings, object]:
    """An endpoint's model is known by its name alone, and by `revision` if the user sets one."""
    if vlm.backend == "endpoint":
        return vlm, [vlm.model, vlm.revision, vlm.recipe()]
    pinned = pins.pin(vlm, f"{section}.vlm.model")
    return pinned, [identity(pinned), vlm.recipe()]
