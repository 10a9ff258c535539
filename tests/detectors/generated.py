"""Small generated examples, for the tests of detectors and of training."""

import numpy as np
import torch

from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.inputs import CUES, Widths
from xpose_ray.detectors.registry import section_key
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.training.batches import make_batch
from xpose_ray.training.run import Run

WIDTHS = Widths(text=6, image=10, evidence=7)


def small(trent=None, **settings):
    return DetectorSettings(trent={"width": 16, "heads": 4, "dropout": 0, **(trent or {})}, **settings)


def generate(posts=24, seed=0, slots=4, classes=2):
    """Read-only examples, some with no image or no evidence. Only the evidence tells the label."""
    random = np.random.default_rng(seed)

    def vectors(rows, width):
        return random.standard_normal((rows, width), np.float32)

    labels = random.integers(classes, size=posts)
    counts = random.integers(slots + 1, size=(posts, 2))
    counts[1::11] = 0
    present = np.arange(slots) < counts[..., None]
    rows = np.full(present.shape, -1, np.int32)
    rows[present] = random.permutation(present.sum())
    evidence = vectors(present.sum(), WIDTHS.evidence)
    evidence[rows[present], labels[np.nonzero(present)[0]]] += 4
    has_image = np.arange(posts) % 5 != 1
    arrays = {
        "text": vectors(posts, WIDTHS.text),
        "image": vectors(posts, WIDTHS.image) * has_image[:, None],
        "has_image": has_image,
        "text_query": vectors(posts, WIDTHS.evidence),
        "image_query": vectors(posts, WIDTHS.evidence),
        "evidence": evidence,
        "cues": np.zeros((len(evidence), len(CUES)), np.float32),
        "text_image_cosine": np.zeros(posts, np.float32),
        "slots": rows,
        "labels": labels,
    }
    for array in arrays.values():
        array.flags.writeable = False
    return Examples(**arrays)


def tiny(name, own=None, **settings):
    """Any detector, at a size that trains in a moment."""
    if name == "trent":
        return small(own, **settings)
    size = {"learning_rate_scale": 3} if name == "trent-plus" else {"width": 16}
    if name in ("ecenet", "dt-transformer", "red-dot", "aitr"):
        size |= {"layers": 2 if name == "aitr" else 1, "heads": 2, "feed_forward": 16}
    return DetectorSettings(name=name, **{section_key(name): size | (own or {})}, **settings)


def batch_of(examples, settings, neighbours=0):
    seen = examples.seen_by(settings)
    return make_batch(seen, torch.device("cpu"), seen.hard_negatives(neighbours) if neighbours else None)


def fit(train, validation, detector, settings, classes, resume=None, on_epoch=lambda run, epoch: None):
    """The finished run."""
    run = Run(detector, settings, validation.widths, classes)
    if resume:
        run.restore(resume)
    for epoch in run.epochs(train, validation):
        on_epoch(run, epoch)
    return run
