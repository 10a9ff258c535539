"""What the evidence that a detector may read comes to, for each post as a whole.

The finding reaches it through the quotes that decided, so that taking one out shows its influence.
B posts, M slots on each route, Q cues.
"""

import torch
from torch import Tensor

from xpose_ray.common.routes import ROUTES
from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.inputs import CUES, OF_THE_FINDING
from xpose_ray.detectors.sets import Sets

SIGNALS = 9


def signals(batch: Batch) -> Tensor:
    """[B, SIGNALS]. The first two say whether the finding is `supported`, and whether it is `refuted`."""
    cues = Sets.evidence(batch).pad(batch.cues).unflatten(1, batch.present.shape[1:])
    supports, refutes, in_image, age = (
        cues[..., CUES.index(name)] for name in ("supports", "refutes", "image_words_found", "age")
    )
    supported, refuted = (cues[..., CUES.index(name)].amax(dim=(1, 2)) for name in OF_THE_FINDING)
    items = batch.present.sum(dim=2).clamp(min=1)
    # The oldest page that has the photo tells its age.
    photo_age = age[:, ROUTES.index("image")].amax(dim=1)
    finding = [supported * (1 - refuted), refuted * (1 - supported), supported * refuted]
    stances = [supports.sum(dim=2) / items, refutes.sum(dim=2) / items]
    return torch.column_stack([*finding, in_image.amax((1, 2)), photo_age, *stances])
