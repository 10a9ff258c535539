"""Examples as the batches of tensors that a detector takes."""

import numpy as np
import torch
from torch import Tensor

from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Batch


def make_batch(
    examples: Examples, slots: np.ndarray, use_image: bool, device: torch.device, negatives: np.ndarray | None = None
) -> Batch:
    """These posts as tensors, with the evidence that their `top_slots` name, and any `hard_negatives`.

    All of their visual evidence goes in, so they are first cut by `with_top_images`.
    """

    def tensor(array: np.ndarray) -> Tensor:
        # Torch has no read-only tensors, so shared memory is copied.
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)

    if not slots.shape[2]:
        slots = np.full((*slots.shape[:2], 1), -1)
    present, visual = slots >= 0, examples.visual
    return Batch(
        text=tensor(examples.text),
        image=tensor(examples.image if use_image else np.zeros_like(examples.image)),
        has_image=tensor(examples.has_image & use_image),
        text_query=tensor(examples.text_query),
        image_query=tensor(examples.image_query if use_image else examples.text_query),
        text_image_cosine=tensor(examples.text_image_cosine * use_image),
        evidence=tensor(examples.evidence[slots[present]]),
        cues=tensor(examples.cues[slots[present]]),
        present=tensor(present),
        labels=tensor(examples.labels),
        negatives=None if negatives is None else make_batch(examples, negatives, use_image, device),
        visual=None if visual is None else tensor(visual.vectors),
        visual_comparable_with_texts=visual is not None and visual.comparable_with_texts,
        content=examples.content,
    )
