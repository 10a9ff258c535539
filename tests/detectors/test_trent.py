import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torch.nn import functional as F

from tests.detectors.generated import WIDTHS, batch_of, generate, small
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.base import make_detector
from xpose_ray.detectors.inputs import Widths
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.errors import SetupError
from xpose_ray.training.saved_model import load_authors_checkpoint

REFERENCE = Path(__file__).parent / "reference"
VARIANTS = {
    "default": {},
    "m=0": {"m": 0},
    "m=1": {"m": 1},
    "one item": {"m": 1, "routes": "text"},
    "no reranking": {"rerank": False, "m": 2},
    "no image": {"use_image": False},
    "no evidence": {"routes": ()},
    "text route": {"routes": "text"},
    "image route": {"routes": "image"},
    "same route": {"trent": {"same_route_only": True}},
    "same route, one empty": {"routes": "image", "trent": {"same_route_only": True}},
    "same route, concatenated": {"trent": {"same_route_only": True, "fusion": "concatenate"}},
    "concatenated": {"trent": {"fusion": "concatenate"}},
    "no text_evidence": {"trent": {"streams": "image_evidence,text_image"}},
    "no image_evidence": {"trent": {"streams": "text_evidence,text_image"}},
    "no text_image": {"trent": {"streams": "text_evidence,image_evidence"}},
    "only text_image": {"trent": {"streams": "text_image"}},
    "two layers": {"trent": {"feed_forward": "paper"}},
    "one head": {"trent": {"heads": 1}},
    "dropout": {"trent": {"dropout": 0.3}},
}
both_forms = pytest.mark.parametrize("fast", [False, True], ids=["readable", "fast"])


def build(fast, classes=2, trent=None, **variant):
    """A detector whose every parameter is random, since biases start at zero and would hide faults."""
    settings = small({**(trent or {}), "fast": fast}, **variant)
    torch.manual_seed(0)
    model = make_detector(settings, WIDTHS, classes)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model, settings


def gradients(model):
    return {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in model.named_parameters()}


def reference_examples(cases):
    pool, slots = [], np.full((len(cases), 2, 10), -1, np.int32)
    for row, case in enumerate(cases):
        for axis, items in enumerate([case["text_route_evidence"], case["image_route_evidence"]]):
            slots[row, axis, : len(items)] = len(pool) + np.arange(len(items))
            pool += items
    text, image = (np.float32([case[side] for case in cases]) for side in ("text", "image"))
    labels = np.full(len(cases), -1)
    has_image, cosines, cues = np.ones(len(cases), bool), np.zeros(len(cases), np.float32), np.zeros((len(pool), 0))
    return Examples(text, image, has_image, text, image, cosines, np.float32(pool), cues, labels, slots)


@both_forms
@pytest.mark.parametrize("m", [1, 3, 5, 10])
def test_gives_the_authors_logits(fast, m):
    cases = json.loads((REFERENCE / "cases.json").read_text())
    loaded = load_authors_checkpoint(REFERENCE / "weights.safetensors", m=10)
    settings, widths = loaded.spec.settings, loaded.spec.widths
    settings = DetectorSettings(m=m, trent=settings.trent.model_copy(update={"fast": fast}))
    model = make_detector(settings, widths, 2).eval()
    model.load_state_dict(loaded.state_dict())
    logits = model(batch_of(reference_examples(cases), settings))
    assert logits[:, 1].tolist() == pytest.approx([case["logit_by_m"][str(m)] for case in cases], abs=1e-4)


@pytest.mark.parametrize(("feed_forward", "count"), [("released", 5_133_313), ("paper", 5_921_281)])
def test_parameter_count(feed_forward, count):
    model = make_detector(DetectorSettings(trent={"feed_forward": feed_forward}), Widths(768, 768, 768), 2)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_fast_form_has_the_readable_forms_logits_and_gradients(variant, classes):
    results = []
    for fast in (False, True):
        model, settings = build(fast, classes, **VARIANTS[variant])
        batch = batch_of(generate(classes=classes), settings)
        model.loss(batch).backward()
        results.append({"logits": model(batch), **gradients(model)})
    assert results[0]["logits"].shape == (24, classes)
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@both_forms
@pytest.mark.parametrize("variant", ["default", "same route", "m=0", "one item"])
def test_bf16_stays_near_float32(fast, variant):
    results = []
    for bf16 in (False, True):
        model, settings = build(fast, **VARIANTS[variant])
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = model.loss(batch_of(generate(), settings))
        loss.backward()
        results.append((loss.item(), torch.cat([gradient.flatten() for gradient in gradients(model).values()])))
    (loss, exact), (rough_loss, rough) = results
    assert rough_loss == pytest.approx(loss, rel=0.02)
    assert 0 < (rough - exact).norm() < 0.05 * exact.norm()


@both_forms
@pytest.mark.parametrize("variant", ["default", "same route"])
def test_padding_and_batch_mates_change_nothing(fast, variant):
    model, settings = build(fast, **VARIANTS[variant])
    examples = generate()
    together = model.eval()(batch_of(examples, settings))
    alone = torch.cat([model(batch_of(examples.take([row]), settings)) for row in range(len(examples))])
    padded = replace(examples, slots=np.pad(examples.slots, [(0, 0), (0, 0), (2, 3)], constant_values=-1))
    torch.testing.assert_close(alone, together)
    torch.testing.assert_close(model(batch_of(padded, settings)), together)


@both_forms
@pytest.mark.parametrize(
    ("variant", "field", "matters"),
    [
        ("default", "evidence", True),
        ("default", "image", True),
        ("m=0", "evidence", False),
        ("no evidence", "evidence", False),
        ("no image", "image", False),
    ],
)
def test_an_input_matters_unless_it_is_ablated(fast, variant, field, matters):
    model, settings = build(fast, **VARIANTS[variant])
    examples = generate()
    changed = replace(examples, **{field: getattr(examples, field) + 1})
    assert torch.equal(model(batch_of(examples, settings)), model(batch_of(changed, settings))) != matters


@both_forms
def test_same_route_only_hides_the_other_route(fast):
    model, settings = build(fast, trent={"streams": "text_evidence", "same_route_only": True})
    seen = model(batch_of(generate(), settings))
    torch.testing.assert_close(model(batch_of(generate(), small(routes="text"))), seen)
    assert not torch.allclose(model(batch_of(generate(), small(routes="image"))), seen)


def test_the_loss_of_two_classes_is_binary_cross_entropy():
    model, settings = build(fast=True)
    batch = batch_of(generate(), settings)
    expected = F.binary_cross_entropy_with_logits(model(batch)[:, 1], batch.labels.float())
    torch.testing.assert_close(model.loss(batch), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trent": {"heads": 7}}, "must divide width"),
        ({"trent": {"streams": []}}, "at least one stream"),
        ({"use_image": False, "trent": {"streams": "text_image"}}, "must include text_evidence"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        DetectorSettings(**settings)


def test_one_class_is_refused():
    with pytest.raises(SetupError, match="two or more classes"):
        make_detector(small(), WIDTHS, 1)
