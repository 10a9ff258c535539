"""Examples as the batches of tensors that a detector takes."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from xpose_ray.config.training import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.settings import DetectorSettings

# Given an epoch's number, this worker's batches. Every worker must get equally many; a batch may be empty.
StreamedEpochs = Callable[[int], Iterable[Examples]]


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


def training_batches(
    train: Examples | StreamedEpochs,
    detector: DetectorSettings,
    settings: TrainSettings,
    neighbours: int,
    device: torch.device,
    share: slice,
) -> Callable[[int], Iterator[Batch]]:
    """A function from an epoch's number to its batches. Of examples in memory, it takes this `share` of each."""

    def batch_maker(posts: Examples) -> Callable[[np.ndarray | slice], Batch]:
        posts = posts.with_top_images(detector)
        slots = posts.top_slots(detector)
        negatives = posts.hard_negatives(slots, neighbours, detector.use_image) if neighbours else None
        return lambda rows: make_batch(
            posts.take(rows), slots[rows], detector.use_image, device, None if negatives is None else negatives[rows]
        )

    if not isinstance(train, Examples):
        # A stream is never whole in memory, so a post's neighbours are those of its batch.
        return lambda number: (batch_maker(part.labelled())(slice(None)) for part in train(number))
    batch_of, labelled = batch_maker(train), np.flatnonzero(train.labels >= 0)

    def shuffled(number: int) -> Iterator[Batch]:
        order = np.random.default_rng([settings.seed, number]).permutation(labelled)
        for start in range(0, len(order), settings.batch_size):
            yield batch_of(order[start : start + settings.batch_size][share])

    return shuffled
