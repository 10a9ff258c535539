import math

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from xpose_ray.training import metrics
from xpose_ray.training.metrics import bootstrap_interval, paired_difference, scores


@pytest.mark.parametrize(
    ("labels", "predicted", "classes"),
    [
        ([0, 1, 1, 0, 1], [0, 1, 0, 0, 1], 2),
        ([0, 0], [0, 0], 2),
        ([0, 0, 0], [0, 2, 0], 4),
        ([0, 1, 2], [1, 1, 1], 3),
        (*np.random.default_rng(0).integers(5, size=(2, 200)), 5),
    ],
)
def test_scores_are_scikit_learns(labels, predicted, classes):
    got = scores(labels, predicted, classes)
    per_class = f1_score(labels, predicted, labels=range(classes), average=None, zero_division=0)
    assert got["macro_f1"] == pytest.approx(100 * f1_score(labels, predicted, average="macro"))
    assert got["accuracy"] == pytest.approx(100 * accuracy_score(labels, predicted))
    assert got["f1_per_class"] == pytest.approx(100 * per_class)


def test_no_posts_have_no_score():
    assert math.isnan(scores([], [], 2)["macro_f1"])
    assert np.isnan(bootstrap_interval([], np.empty((2, 0)), 2)["accuracy"]).all()


@pytest.mark.parametrize(("labels", "predicted"), [([-1, 0], [0, 0]), ([0, 0], [0, 2]), ([0], [0, 1])])
def test_unlabelled_or_mismatched_posts_are_refused(labels, predicted):
    with pytest.raises(ValueError, match="labels"):
        scores(labels, predicted, 2)


def test_the_bootstrap_equals_scoring_each_resample_in_turn(monkeypatch):
    monkeypatch.setattr(metrics, "DRAWS_CHUNK", 7 * 30)
    monkeypatch.setattr(metrics, "RESAMPLES", 50)
    labels, *predictions = np.random.default_rng(1).integers(3, size=(3, 30))
    got = bootstrap_interval(labels, np.array(predictions), 3)
    draws = np.random.default_rng(0).integers(30, size=(50, 30))
    for name, interval in got.items():
        means = [np.mean([scores(labels[d], p[d], 3)[name] for p in predictions], axis=0) for d in draws]
        np.testing.assert_allclose(interval, np.percentile(means, [2.5, 97.5], axis=0).T)


def test_the_accuracy_interval_is_the_binomial_one():
    labels = np.arange(400) % 2
    predicted = np.where(np.arange(400) < 320, labels, 1 - labels)
    assert bootstrap_interval(labels, predicted[None], 2)["accuracy"] == pytest.approx((76.08, 83.92), abs=0.5)


def test_a_paired_interval_finds_a_small_steady_lead_that_separate_intervals_hide():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    theirs = np.where(random.random(400) < 0.7, labels, 1 - labels)[None]
    ours = np.where(np.arange(400) < 40, labels, theirs)
    lead = paired_difference(labels, ours, theirs, 2)
    assert lead["macro_f1"] == scores(labels, ours[0], 2)["macro_f1"] - scores(labels, theirs[0], 2)["macro_f1"]
    assert 0 < lead["interval"]["macro_f1"][0] < lead["macro_f1"] < lead["interval"]["macro_f1"][1]
    assert bootstrap_interval(labels, ours, 2)["macro_f1"][0] < bootstrap_interval(labels, theirs, 2)["macro_f1"][1]
    assert paired_difference(labels, ours, ours, 2)["interval"]["macro_f1"] == (0, 0)


def test_copies_of_a_post_in_one_group_do_not_narrow_the_interval():
    labels, predicted = np.random.default_rng(0).integers(2, size=(2, 100))
    copied = labels.repeat(4), predicted.repeat(4)[None], 2
    once = bootstrap_interval(labels, predicted[None], 2)
    assert bootstrap_interval(*copied, groups=np.arange(100).repeat(4)) == once
    assert np.ptp(bootstrap_interval(*copied)["accuracy"]) < 0.6 * np.ptp(once["accuracy"])
    assert bootstrap_interval(*copied, groups=np.zeros(400)) == bootstrap_interval(*copied)
