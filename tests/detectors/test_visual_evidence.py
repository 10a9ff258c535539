from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.detectors.generated import WIDTHS, batch_of, generate, tiny
from tests.detectors.test_rivals import build
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.detectors.muse import similarities
from xpose_ray.detectors.registry import TAKE_VISUAL_EVIDENCE, usual_detectors
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.training.batches import predict
from xpose_ray.training.shards import from_rows, to_rows
from xpose_ray.training.trials import Trial


def with_images(seed=0):
    """Post n has n % 4 found images."""
    examples = generate(12)
    vectors = np.random.default_rng(seed).standard_normal((12, 3, WIDTHS.image), np.float32)
    vectors[np.arange(3) >= np.arange(12)[:, None] % 4] = 0
    return replace(examples, visual=vectors)


@pytest.mark.parametrize("form", [*TAKE_VISUAL_EVIDENCE, "red-dot dual stage"])
def test_found_images_change_only_their_own_post(form):
    model, settings = build(form, m_visual=2)
    examples = with_images()
    together = model(batch_of(examples, settings))
    alone = torch.cat([model(batch_of(examples.take([row]), settings)) for row in range(12)])
    torch.testing.assert_close(alone, together)
    moved = (together != model(batch_of(with_images(seed=1), settings))).any(dim=1).numpy()
    has_some = np.arange(12) % 4 > 0
    assert moved[has_some & examples.has_image].all()
    assert not moved[~has_some].any()
    assert model.train().loss(batch_of(examples, settings, model.neighbours)).isfinite()


def test_red_dot_weighs_the_relevance_of_excerpts_alone():
    model, settings = build("red-dot", m_visual=2)
    batch = batch_of(with_images(), settings, model.neighbours)
    is_own = model.weigh(batch).is_own
    assert (is_own.sum(), (~is_own).sum()) == (len(batch.evidence), len(batch.negatives.evidence))


@pytest.mark.parametrize("rerank", [True, False])
def test_the_nearest_or_the_first_images_are_kept(rerank):
    examples = with_images()
    examples.visual[3, 2] = examples.image[3]
    settings = tiny("muse", m_visual=1, rerank=rerank)
    assert np.array_equal(examples.seen_by(settings).visual[3, 0], examples.visual[3, 2 * rerank])
    assert (similarities(batch_of(examples, settings))[3, 1] > 0.999) == rerank


def test_streamed_rows_keep_the_images():
    model, settings = build("ccn", m_visual=5)
    examples = with_images().seen_by(settings)
    streamed = from_rows(to_rows(examples), WIDTHS)
    assert np.allclose(predict(model, streamed), predict(model, examples))


@pytest.mark.parametrize("name", [*usual_detectors(), "retrieval"])
def test_only_a_detector_that_sees_images_gets_another_recipe(name):
    def recipe(settings):
        return Trial(None, "data", ("a", "b"), settings, TrainSettings(), 0).recipe

    plain, asked = DetectorSettings(name=name), DetectorSettings(name=name, m_visual=3)
    assert recipe(plain) == recipe(plain.given(False)) == recipe(asked.given(False))
    expected = (5, 3) if name in TAKE_VISUAL_EVIDENCE else (None, None)
    assert (plain.given(True).m_visual, asked.given(True).m_visual) == expected
