from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.detectors.generated import WIDTHS, batch_of, fit, generate, tiny
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.detectors.base import make_detector
from xpose_ray.detectors.red_dot import RedDot
from xpose_ray.training.run import Run


@pytest.mark.parametrize("use_image", [True, False])
@pytest.mark.parametrize("posts", [3, 40])
def test_negatives_come_from_the_nearest_other_posts(posts, use_image, monkeypatch):
    monkeypatch.setattr("xpose_ray.datasets.examples.NEIGHBOURS_CHUNK", 100)
    examples = generate(posts)
    seen = examples.seen_by(tiny("red-dot", m=2, use_image=use_image))
    top, negatives = seen.slots, seen.hard_negatives(3)
    for post, axis in np.ndindex(posts, 2):
        by_image = use_image and axis == 0 and examples.has_image[post]
        vectors = examples.image if by_image else examples.text
        others = [row for row in range(posts) if row != post and top[row, axis, 0] >= 0 and vectors[row].any()]
        others.sort(key=lambda row: -vectors[post] @ vectors[row] / np.linalg.norm(vectors[row]))
        offered = [item for row in others[:3] for item in top[row, axis] if item >= 0]
        expected = offered[: 4 - (top[post, axis] >= 0).sum()]
        assert negatives[post, axis].tolist() == expected + [-1] * (4 - len(expected))


def test_a_copy_of_a_posts_own_item_is_no_negative():
    examples = generate()
    copies = replace(examples, evidence=np.ones_like(examples.evidence))
    seen = copies.seen_by(tiny("red-dot"))
    has_negatives = (seen.hard_negatives(5) >= 0).any(axis=(1, 2))
    assert np.array_equal(has_negatives, (seen.slots < 0).all(axis=(1, 2)))


def test_negatives_come_from_the_whole_split_or_from_a_streams_batch():
    examples, settings = generate(), tiny("red-dot")
    run = Run(settings, TrainSettings(batch_size=1), WIDTHS, 2)
    lone = next(run.batches_of(examples)(1))
    assert len(lone.negatives.evidence)
    streamed = next(run.batches_of(lambda number: [examples.take(slice(8))])(1))
    assert torch.equal(streamed.negatives.evidence, batch_of(examples.take(slice(8)), settings, 5).negatives.evidence)


@pytest.mark.parametrize("variant", ["single_stage", "baseline"])
def test_negatives_are_seen_only_in_training_and_never_by_the_baseline(variant, monkeypatch):
    seen, weigh = set(), RedDot.weigh

    def watched(model, batch):
        seen.add((model.training, batch.negatives is not None))
        return weigh(model, batch)

    monkeypatch.setattr(RedDot, "weigh", watched)
    fit(generate(), generate(seed=1), tiny("red-dot", {"variant": variant}), TrainSettings(epochs=1), 2)
    assert seen == {(True, variant != "baseline"), (False, False)}


def on_two_subjects(posts, seed):
    """A post's image and its items share one of two subjects, which its text, and so its neighbours, do not."""
    examples = generate(posts, seed, slots=1)
    subjects = np.float32(2 * examples.labels - 1)[:, None]
    evidence, present = examples.evidence / 10, examples.slots >= 0
    evidence[examples.slots[present]] += subjects[np.nonzero(present)[0]]
    examples = replace(examples, image=examples.image / 10 + subjects, evidence=evidence)
    return examples.take(present[:, 1, 0])


@pytest.mark.parametrize("own", [{}, {"guided": True}, {"variant": "dual_stage"}], ids=str)
def test_learns_which_items_are_relevant(own):
    settings = tiny("red-dot", {"dropout": 0, **own}, routes="image")
    run = Run(settings, TrainSettings(learning_rate=1e-2, batch_size=32), WIDTHS, 2)
    batches = run.batches_of(on_two_subjects(400, 0))
    for number in range(1, 13):
        run.train_epoch(number, batches(number))
    batch = batch_of(on_two_subjects(200, 1), settings, neighbours=5)
    _, relevance, is_own = run.model.eval().weigh(batch)
    # Each post has one item and one negative, which cannot be told apart when they share a subject.
    off_subject = batch.evidence[:, 0].sign() != batch.negatives.evidence[:, 0].sign()
    assert (relevance[is_own][off_subject] > 0).float().mean() > 0.9
    assert (relevance[~is_own][off_subject] < 0).float().mean() > 0.9


def test_the_second_stage_never_sees_what_a_negative_holds():
    torch.manual_seed(0)
    settings = tiny("red-dot", {"variant": "dual_stage", "dropout": 0})
    model, batch = make_detector(settings, WIDTHS, 2), batch_of(generate(), settings, neighbours=5)
    other = replace(batch, negatives=replace(batch.negatives, evidence=-batch.negatives.evidence))
    assert torch.equal(model.weigh(batch).logits, model.weigh(other).logits)
    assert not torch.equal(model.weigh(batch).relevance, model.weigh(other).relevance)
