"""A VLM as the stages that use one need it: held at one revision, with what it adds to a recipe."""

from xpose_ray.models import ModelPins, identity
from xpose_ray.settings import Pool
from xpose_ray.vlm.backends import check_setup
from xpose_ray.vlm.settings import VlmSettings


def pin_vlm(vlm: VlmSettings, pins: ModelPins, section: str) -> tuple[VlmSettings, object]:
    """An endpoint's model is known by its name alone, and by `revision` if the user sets one."""
    if vlm.backend == "endpoint":
        return vlm, [vlm.model, vlm.revision, vlm.recipe()]
    if not any(name.partition("@")[0] == vlm.model for name in pins.revisions):
        # A missing extra is known at once, and the hub can take a while to refuse.
        check_setup(vlm)
    pinned = pins.pin(vlm, f"{section}.vlm.model")
    return pinned, [identity(pinned), vlm.recipe()]


def pool_for(vlm: VlmSettings, pool: Pool) -> Pool:
    """An endpoint's client needs no GPU, and an engine that is split across cards needs each of them."""
    if vlm.backend == "endpoint":
        return pool.model_copy(update={"gpus": 0})
    return pool.model_copy(update={"gpus": vlm.tensor_parallel}) if vlm.tensor_parallel > 1 else pool
