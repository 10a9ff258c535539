from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from tests.detectors.generated import WIDTHS, batch_of, fit, generate, tiny
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.detectors.aitr import AitrSettings
from xpose_ray.detectors.base import make_detector
from xpose_ray.detectors.inputs import Widths
from xpose_ray.detectors.layers import BatchNorm, EncoderLayer, EncoderSize
from xpose_ray.detectors.muse import similarities
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.training.batches import predict
from xpose_ray.training.saved_model import load_model, model_files

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["trent", "trent-plus", "ccn", "eric-fnd", "ecenet", "dt-transformer", "red-dot", "muse", "aitr"]
FORMS = {name: (name, {}) for name in NAMES} | {
    "retrieval": ("retrieval", {}),
    "red-dot baseline": ("red-dot", {"variant": "baseline"}),
    "red-dot guided": ("red-dot", {"guided": True}),
    "red-dot dual stage": ("red-dot", {"variant": "dual_stage"}),
    "red-dot two encoders": ("red-dot", {"variant": "two_encoders", "guided": True}),
}
every_form = pytest.mark.parametrize("form", FORMS)
every_detector = pytest.mark.parametrize("name", NAMES)
QUICK = TrainSettings(learning_rate=1e-2, batch_size=32, epochs=8)


def build(form, classes=2, **shared):
    """In eval mode, with running statistics, and with no parameter left at zero to hide a fault."""
    settings = tiny(*FORMS[form], **shared)
    torch.manual_seed(0)
    model = make_detector(settings, WIDTHS, classes)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    model(batch_of(generate(seed=9), settings))
    return model.eval(), settings


@pytest.mark.parametrize(
    ("name", "count"),
    [
        # The first three are the published sizes; the others follow from the published layers.
        ("red-dot", 16_946_178),
        ("aitr", 18_720_257),
        ("muse", 596_737),
        ("dt-transformer", 16_057_601),
        ("ccn", 6_174_209),
        ("eric-fnd", 424_453),
        ("ecenet", 7_351_297),
    ],
)
def test_parameter_count(name, count):
    with torch.device("meta"):
        model = make_detector(DetectorSettings(name=name), Widths(768, 768, 768), 2)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@every_form
def test_padding_and_batch_mates_change_nothing(form):
    model, settings = build(form)
    examples = generate(12)
    together = model(batch_of(examples, settings))
    alone = torch.cat([model(batch_of(examples.take([row]), settings)) for row in range(len(examples))])
    padded = replace(examples, slots=np.pad(examples.slots, [(0, 0), (0, 0), (2, 3)], constant_values=-1))
    torch.testing.assert_close(alone, together)
    torch.testing.assert_close(model(batch_of(padded, settings)), together)


@every_form
def test_evidence_changes_only_the_posts_that_have_it(form):
    model, settings = build(form)
    examples = generate()
    changed = replace(examples, evidence=examples.evidence[::-1])
    moved = (model(batch_of(examples, settings)) != model(batch_of(changed, settings))).any(dim=1).numpy()
    has_evidence = (examples.slots >= 0).any(axis=(1, 2))
    assert moved[has_evidence].mean() > 0.5
    assert not moved[~has_evidence].any()


@every_form
@pytest.mark.parametrize(
    ("rows", "shared", "bf16"),
    [(24, {}, True), (24, {"m": 0, "use_image": False}, False), (2, {}, False), (1, {}, False), (0, {}, False)],
    ids=["bf16", "text alone", "two posts", "one post", "no post"],
)
def test_any_training_batch_gives_finite_numbers(form, rows, shared, bf16):
    model, settings = build(form, classes=3, **shared)
    batch = batch_of(generate(classes=3).take(slice(rows)), settings, model.neighbours)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        loss = model.train().loss(batch)
    loss.backward()
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    assert all(tensor.isfinite().all() for tensor in [loss, *gradients, *model.buffers()])
    assert model.eval()(batch).shape == (rows, 3)


@every_form
def test_every_parameter_is_trained(form):
    model, settings = build(form)
    model.train().loss(batch_of(generate(), settings, model.neighbours)).backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


def told_by_the_post(posts, seed):
    """The text and its cosine to the image tell which of three classes a post has, and there is no evidence."""
    examples = generate(posts, seed, slots=0, classes=3)
    text = examples.text + 5 * np.eye(WIDTHS.text, dtype=np.float32)[examples.labels]
    return replace(examples, text=text, text_image_cosine=np.float32(examples.labels - 1))


def told_by_the_evidence(posts, seed):
    """Both an item's content and its cosine to the post tell the label, and the post alone tells nothing."""
    examples = generate(posts, seed, slots=2)
    examples = examples.take((examples.slots[:, :, 0] >= 0).all(axis=1))
    query = examples.text_query / 10 + np.eye(WIDTHS.evidence, dtype=np.float32)[0]
    return replace(examples, text_query=query, image_query=query)


@every_detector
def test_learns_what_the_post_tells(name):
    assert fit(told_by_the_post(192, 0), told_by_the_post(90, 1), tiny(name), QUICK, 3).progress.best_score > 90


@every_detector
def test_learns_what_only_the_evidence_tells(name):
    train, validation = told_by_the_evidence(512, 0), told_by_the_evidence(400, 1)
    assert fit(train, validation, tiny(name), QUICK, 2).progress.best_score > 85
    assert fit(train, validation, tiny(name, m=0), QUICK.model_copy(update={"epochs": 3}), 2).progress.best_score < 65


@every_form
def test_a_reloaded_model_predicts_the_same(form):
    model, settings = build(form)
    card = {"detector": settings.model_dump(), "widths": WIDTHS._asdict(), "classes": ["true", "false"]}
    loaded, card = load_model(model_files(model, card))
    expected = predict(model, generate())
    assert np.array_equal(predict(loaded, generate()), expected)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_layer_is_torchs_without_the_padding(norm_first):
    torch.manual_seed(0)
    ours = EncoderLayer(EncoderSize(width=8, feed_forward=12, dropout=0), 2, norm_first)
    theirs = nn.TransformerEncoderLayer(8, 2, 12, 0, "gelu", batch_first=True, norm_first=norm_first)
    for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        other.data = nn.init.normal_(one, std=0.3).data
    present = torch.arange(4) < torch.tensor([[1], [4], [2]])
    padded = torch.randn(3, 4, 8)
    expected = theirs(padded, src_key_padding_mask=~present)[present]
    torch.testing.assert_close(ours(Sets(padded[present], present)).vectors, expected)


def test_batch_norm_predicts_at_the_scale_of_its_first_batch():
    norm, rows = BatchNorm(3), 0.01 * torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(norm(rows), norm.eval()(rows), atol=0.02, rtol=0)


def test_the_similarities_are_those_of_each_routes_best_item():
    examples = replace(generate(), text_image_cosine=np.full(24, 0.25, np.float32))
    settings = tiny("muse")

    def cosine(one, other):
        return one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1)

    for row, actual in enumerate(similarities(batch_of(examples, settings))):
        b, a = (examples.evidence[slot] * (slot >= 0) for slot in examples.seen_by(settings).slots[row, :, 0])
        i, t = examples.image_query[row] * examples.has_image[row], examples.text_query[row]
        expected = [0.25, cosine(i, a), cosine(t, a), cosine(i, b), cosine(t, b), cosine(a, b)]
        assert actual.tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("order", "heads"), [("rising", [1, 2, 4, 8]), ("falling", [8, 4, 2, 1]), ("equal", [8] * 4)])
def test_aitrs_heads(order, heads):
    assert AitrSettings(head_order=order).heads_by_layer() == heads


def test_eric_fnds_contrastive_loss_is_symmetric_info_nce_over_the_posts_with_an_image():
    model, settings = build("eric-fnd")
    batch = batch_of(generate(), settings)
    text = nn.functional.normalize(model.align_text(model.text(batch.text[batch.has_image])))
    image = nn.functional.normalize(model.align_image(model.image(batch.image[batch.has_image])))
    scores, entropy = text @ image.T / 0.07, nn.functional.cross_entropy
    info_nce = sum(entropy(each, torch.arange(len(text))) for each in (scores, scores.T)) / 2
    expected = entropy(model(batch), batch.labels) + info_nce * len(text) / len(batch)
    torch.testing.assert_close(model.loss(batch), expected)
