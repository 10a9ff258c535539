import numpy as np
import pytest

from xpose_ray.training.calibration import fit_calibration, reliability


def overconfident(posts, classes, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(posts, classes))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    odds = np.exp(4 * logits + 2 * np.arange(classes))
    return odds / odds.sum(1, keepdims=True), labels


@pytest.mark.parametrize("classes", [2, 3])
def test_an_overconfident_and_biased_detector_is_mended_on_other_posts(classes):
    calibration = fit_calibration(*overconfident(3000, classes, seed=0))
    probabilities, labels = overconfident(3000, classes, seed=1)
    before, after = (reliability(p[:, 0], labels == 0) for p in (probabilities, calibration(probabilities)))
    assert after["calibration_error"] < 0.03 < 0.15 < before["calibration_error"]
    assert calibration.scale == pytest.approx(0.25, abs=0.03)


def test_a_perfect_score_on_few_posts_gives_no_certainty():
    labels = np.arange(40) % 2
    probabilities = np.eye(2, dtype=np.float32)[labels]
    assert fit_calibration(probabilities, labels)(probabilities).max() == pytest.approx(21 / 22, abs=0.01)
    assert fit_calibration(probabilities[:10], labels[:10]) is None
    assert fit_calibration(probabilities, np.zeros(40, int)) is None


def test_the_measures_on_a_worked_example():
    measured = reliability(np.array([1.0, 0.9, 0.55, 0.45]), np.array([True, True, False, True]))
    assert measured["calibration_error"] == pytest.approx((2 * 0.05 + 0.55 + 0.55) / 4)
    assert measured["surer_half_gain"] == 50
