"""Examples as the batches of tensors that a detector takes, and its probabilities for them."""

from dataclasses import replace

import numpy as np
import torch

from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Batch, Detector

PREDICTION_BATCH_SIZE = 512


def make_batch(seen: Examples, device: torch.device, negatives: np.ndarray | None = None) -> Batch:
    """From what `seen_by` gave, and any of its `hard_negatives`."""
    arrays = seen.per_post()
    slots = arrays.pop("slots")
    if not slots.shape[2]:
        slots = np.full((*slots.shape[:2], 1), -1)
    items = slots[slots >= 0]
    arrays |= {"present": slots >= 0, "evidence": seen.evidence[items], "cues": seen.cues[items]}
    # Torch has no read-only tensors, so shared memory is copied.
    writable = {name: np.require(array, requirements=["C", "W"]) for name, array in arrays.items()}
    return Batch(
        **{name: torch.from_numpy(array).to(device) for name, array in writable.items()},
        negatives=None if negatives is None else make_batch(replace(seen, slots=negatives), device),
        visual_comparable_with_texts=seen.visual_comparable_with_texts,
        content=seen.content,
    )


@torch.no_grad()
def predict(model: Detector, examples: Examples, *, are_seen: bool = False) -> np.ndarray:
    """float32 [posts, classes], computed on the model's device. Leaves the model in eval mode.

    A caller that asks again and again can call `seen_by` once, and say that the examples `are_seen`.
    """
    settings, device = model.spec.settings, next(model.parameters()).device
    seen = examples if are_seen else examples.seen_by(settings)
    size = model.max_batch_size(settings) or PREDICTION_BATCH_SIZE
    model.eval()
    parts = [torch.empty(0, model.spec.classes)]
    for start in range(0, len(seen), size):
        parts.append(model(make_batch(seen.take(slice(start, start + size)), device)).softmax(dim=1).cpu())
    return torch.cat(parts).numpy()
