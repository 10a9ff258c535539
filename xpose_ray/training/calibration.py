"""Makes a detector's probabilities mean what they say, and measures whether they do.

N posts, C classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# With fewer validation posts, a fitted curve says more about them than about the detector.
MIN_POSTS = 30
BINS = 10
COVERAGES = tuple(range(10, 101, 10))
# Never zero, so that a detector which validation cannot tell from chance still puts posts in order.
MIN_SCALE = 0.01


@dataclass(frozen=True)
class Calibration:
    """A temperature and a bias for each class. With two classes, this is Platt scaling."""

    scale: float
    biases: Sequence[float]

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        logits = self.scale * np.log(probabilities.astype(np.float64).clip(1e-30)) + np.asarray(self.biases)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def fit_calibration(probabilities: np.ndarray, labels: np.ndarray) -> Calibration | None:
    """From validation posts' probabilities [N, C] and labels [N]; None if they are too few or lack a class."""
    from scipy.optimize import minimize

    classes = probabilities.shape[1]
    counts = np.bincount(labels, minlength=classes)
    if len(labels) < MIN_POSTS or not counts.all():
        return None
    # Platt's soft targets: a perfect score on a few posts is no reason for certainty.
    doubt = (1 / (counts + 2))[labels, None]
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def calibration(values: np.ndarray) -> Calibration:
        return Calibration(float(values[0]), [0.0, *values[1:].tolist()])

    def loss(values: np.ndarray) -> float:
        return float(-(targets * np.log(calibration(values)(probabilities).clip(1e-300))).sum(axis=1).mean())

    start, bounds = np.eye(classes)[0], [(MIN_SCALE, None)] + [(None, None)] * (classes - 1)
    return calibration(minimize(loss, start, method="L-BFGS-B", bounds=bounds).x)


def reliability(probability: np.ndarray, misleading: np.ndarray) -> dict[str, Any]:
    """How well each post's probability [N] of being misleading matches whether it is (bool [N]).

    `calibration_error` is the mean gap over ten bins of equal width, weighted by their posts. Accuracies are of the
    likelier side, from 0 to 100, on the posts whose probability is furthest from a half.
    """
    places = np.minimum((probability * BINS).astype(int), BINS - 1)
    bins = [
        {"posts": int(own.sum()), "predicted": float(probability[own].mean()), "seen": float(misleading[own].mean())}
        for own in (places == place for place in np.unique(places))
    ]
    right = ((probability >= 0.5) == misleading)[np.argsort(-np.abs(probability - 0.5), kind="stable")]
    accuracy = {share: 100 * float(right[: -(-len(right) * share // 100)].mean()) for share in COVERAGES}
    return {
        "calibration_error": sum(each["posts"] * abs(each["predicted"] - each["seen"]) for each in bins) / len(right),
        "surer_half_gain": accuracy[50] - accuracy[100],
        "bins": bins,
        "by_coverage": [{"coverage": share, "accuracy": value} for share, value in accuracy.items()],
    }
