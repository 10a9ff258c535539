"""Scores from 0 to 100, and their bootstrap intervals.

N posts, S seeds, C classes, R resamples.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# The most draws that the bootstrap holds at a time.
DRAWS_CHUNK = 1 << 21
RESAMPLES = 1000
# Fewer groups give too few different resamples for percentiles, so their posts are drawn one by one.
LEAST_GROUPS = 20


def scores(labels: ArrayLike, predicted: ArrayLike, classes: int) -> dict[str, Any]:
    """`macro_f1`, `accuracy` and `f1_per_class`.

    A class that is neither a label nor a prediction has an F1 of 0 and is left out of the macro mean, as in
    scikit-learn. With no posts, the macro-F1 and the accuracy are NaN.
    """
    confusion = _counts(_cells(labels, predicted, classes)[None], classes * classes).reshape(1, classes, classes)
    return {name: values[0].tolist() for name, values in _scores(confusion).items()}


def bootstrap_interval(
    labels: ArrayLike, predictions_by_seed: np.ndarray, classes: int, groups: ArrayLike | None = None
) -> dict[str, Any]:
    """95% percentile intervals, as (low, high), of each score's mean over the seeds; a list of them per class.

    Posts are resampled, or whole `groups` [N] of them, and every seed of `predictions_by_seed` [S, N] is scored on the
    same resamples.
    """
    resampled = _resampled(labels, predictions_by_seed, classes, groups)
    ends = {name: np.percentile(values, [2.5, 97.5], axis=0).T.tolist() for name, values in resampled.items()}
    return {name: list(map(tuple, pair)) if name == "f1_per_class" else tuple(pair) for name, pair in ends.items()}


def paired_difference(
    labels: ArrayLike, ours: np.ndarray, theirs: np.ndarray, classes: int, groups: ArrayLike | None = None
) -> dict[str, Any]:
    """Our mean macro-F1 less theirs, with a 95% interval from scoring both on the same resamples. Each is [S, N]."""
    means = [np.mean([scores(labels, one, classes)["macro_f1"] for one in side]) for side in (ours, theirs)]
    drawn = [_resampled(labels, side, classes, groups)["macro_f1"] for side in (ours, theirs)]
    interval = tuple(np.percentile(drawn[0] - drawn[1], [2.5, 97.5]).tolist())
    return {"macro_f1": float(means[0] - means[1]), "interval": {"macro_f1": interval}}


def _resampled(labels: ArrayLike, predicted: np.ndarray, classes: int, groups: ArrayLike | None) -> dict[str, Any]:
    """Each score's mean over the seeds, for each resample. The draws do not depend on the predictions."""
    cells = _cells(labels, predicted, classes)
    if groups is None or len(np.unique(groups)) < LEAST_GROUPS:
        groups = np.arange(cells.shape[1])
    names, group_of = np.unique(groups, return_inverse=True)
    count = len(names)
    of_group = np.zeros((len(cells), count, classes * classes))
    np.add.at(of_group, (np.arange(len(cells))[:, None], group_of, cells), 1)
    random = np.random.default_rng(0)
    step = max(1, DRAWS_CHUNK // max(count, 1))
    times_drawn = (
        _counts(random.integers(max(count, 1), size=(min(step, RESAMPLES - start), count)), count)
        for start in range(0, RESAMPLES, step)
    )
    confusions = np.concatenate([times @ of_group for times in times_drawn], axis=1)
    by_seed = _scores(confusions.reshape(len(cells), RESAMPLES, classes, classes))
    return {name: values.mean(axis=0) for name, values in by_seed.items()}


def _cells(labels: ArrayLike, predicted: ArrayLike, classes: int) -> np.ndarray:
    """Each prediction's place in the flattened confusion matrix."""
    truth, guess = np.asarray(labels, np.int64), np.asarray(predicted, np.int64)
    if truth.shape != guess.shape[-1:]:
        raise ValueError(f"labels of shape {truth.shape} do not match predictions of shape {guess.shape}")
    if any(((values < 0) | (values >= classes)).any() for values in (truth, guess)):
        raise ValueError(f"labels and predictions must be from 0 to {classes - 1}; leave unlabelled posts out")
    return truth * classes + guess


def _counts(values: np.ndarray, size: int) -> np.ndarray:
    """[R, size]: how often each number occurs in each row of [R, N]."""
    apart = values + size * np.arange(len(values))[:, None]
    return np.bincount(apart.ravel(), minlength=len(values) * size).reshape(len(values), size)


def _scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    right = np.diagonal(confusion, axis1=-2, axis2=-1)
    occurrences = confusion.sum(axis=-1) + confusion.sum(axis=-2)
    f1 = 200 * right / np.maximum(occurrences, 1)
    with np.errstate(invalid="ignore"):
        return {
            "macro_f1": f1.sum(axis=-1) / (occurrences > 0).sum(axis=-1),
            "accuracy": 100 * right.sum(axis=-1) / confusion.sum(axis=(-2, -1)),
            "f1_per_class": f1,
        }
