"""A detector's probabilities for examples."""

import numpy as np
import torch

from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Detector
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.training.batches import make_batch

BATCH_SIZE = 512


@torch.no_grad()
def predict(
    model: Detector, examples: Examples, detector: DetectorSettings, slots: np.ndarray | None = None
) -> np.ndarray:
    """float32 [posts, classes], computed on the model's device. Leaves the model in eval mode.

    A caller that asks again and again can give the examples' `top_slots`, having cut them by `with_top_images`.
    """
    if slots is None:
        examples, slots = examples.with_top_images(detector), examples.top_slots(detector)
    model.eval()
    device, size = next(model.parameters()).device, model.max_batch_size(detector) or BATCH_SIZE
    parts = [torch.empty(0, model.spec.classes)]
    for start in range(0, len(examples), size):
        rows = slice(start, start + size)
        batch = make_batch(examples.take(rows), slots[rows], detector.use_image, device)
        parts.append(model(batch).softmax(dim=1).cpu())
    return torch.cat(parts).numpy()
