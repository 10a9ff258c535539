from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.detectors.generated import WIDTHS, batch_of, fit, generate, tiny
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.detectors.base import make_detector
from xpose_ray.detectors.inputs import CUES
from xpose_ray.training.batches import predict

QUICK = TrainSettings(learning_rate=1e-2, batch_size=32, epochs=8)


def told_by_a_cue(seed, cue="year_conflicts"):
    examples = generate(300, seed)
    examples = examples.take((examples.slots >= 0).any(axis=(1, 2)))
    cues = np.zeros_like(examples.cues)
    posts = np.nonzero(examples.slots >= 0)[0]
    cues[examples.slots[examples.slots >= 0], CUES.index(cue)] = examples.labels[posts]
    return replace(examples, cues=cues)


@pytest.mark.parametrize(("names", "learns"), [(["doubt", "year_conflicts"], True), (["doubt"], False)])
def test_it_reads_the_cues_that_it_names(names, learns):
    settings = tiny("trent-plus", {"inputs": ["cues"], "cues": names})
    assert (fit(told_by_a_cue(0), told_by_a_cue(1), settings, QUICK, 2).progress.best_score > 90) == learns


def test_a_post_is_true_only_if_both_experts_clear_it():
    settings = tiny("trent-plus")
    model, batch = make_detector(settings, WIDTHS, 2).eval(), batch_of(generate(), settings)
    torch.testing.assert_close(model(batch).softmax(dim=1), torch.full((len(batch), 2), 0.5))
    model.image_expert.bias.data, model.claim_expert.bias.data = torch.tensor([[0.9], [0.2]]).logit()
    torch.testing.assert_close(model(batch).softmax(dim=1)[:, 0], torch.full((len(batch),), 0.1 * 0.8))


def test_a_cue_that_training_hardly_saw_cannot_decide_a_verdict():
    train, validation = generate(256), generate(64, seed=1)
    cues = np.zeros_like(train.cues)
    cues[train.slots[0][train.slots[0] >= 0]] = 1
    settings = tiny("trent-plus")
    model = fit(replace(train, cues=cues), validation, settings, QUICK, 2).model
    rare = np.zeros_like(validation.cues)
    rare[:, 0] = 1
    moved = model(batch_of(replace(validation, cues=rare), settings)) - model(batch_of(validation, settings))
    assert moved.abs().max() < 0.5


def test_a_missing_image_is_no_sign_of_a_mismatch_where_training_never_saw_one():
    def with_images(seed):
        examples = generate(256, seed, slots=0)
        fit_of_image = 0.3 - 0.1 * examples.labels + 0.02 * examples.text[:, 0]
        return replace(examples, has_image=np.ones(256, bool), text_image_cosine=np.float32(fit_of_image))

    settings, posts = tiny("trent-plus", {"inputs": ["similarities"]}), with_images(1)
    model = fit(with_images(0), posts, settings, QUICK, 2).model
    assert (predict(model, posts).argmax(axis=1) == posts.labels).mean() > 0.95
    bare = replace(posts, has_image=np.zeros(256, bool), text_image_cosine=np.zeros(256, np.float32))
    assert predict(model, bare)[:, 1] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(("cue", "misleading"), [("decides_supported", False), ("decides_refuted", True)])
def test_before_any_training_it_follows_the_finding(cue, misleading):
    settings, posts = tiny("trent-plus"), told_by_a_cue(0, cue)
    chances = predict(make_detector(settings, WIDTHS, 2), posts)[:, 1]
    assert chances[posts.labels == 1] == pytest.approx(0.82 if misleading else 0.18, abs=0.01)
    assert chances[posts.labels == 0] == pytest.approx(0.5)


def test_a_few_labels_that_say_nothing_do_not_unlearn_the_finding():
    settings, test = tiny("trent-plus", {"inputs": ["finding", "post_vectors"]}), told_by_a_cue(2, "decides_refuted")
    model = fit(generate(45), generate(5, seed=1), settings, TrainSettings(), 2).model
    assert predict(model, test)[test.labels == 1, 1].min() > 0.5


@pytest.mark.parametrize("signals", [False, True])
def test_trent_reads_the_stances_only_when_asked(signals):
    settings, posts = tiny("trent", {"signals": signals}), told_by_a_cue(0, "refutes")
    model, unweighed = make_detector(settings, WIDTHS, 2), replace(posts, cues=np.zeros_like(posts.cues))
    assert np.allclose(predict(model, posts), predict(model, unweighed)) != signals
