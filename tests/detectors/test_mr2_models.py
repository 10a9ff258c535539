import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.detectors.generated import WIDTHS, batch_of, fit, generate, tiny
from xpose_ray.config.experiments import DataSettings, TrainSettings
from xpose_ray.datasets.threads import THREAD_SCHEMA, thread
from xpose_ray.detectors.base import make_detector
from xpose_ray.detectors.mr2.base import scaled
from xpose_ray.detectors.mr2.retrieval import EvidenceAttention
from xpose_ray.detectors.mr2.threads import Threads
from xpose_ray.detectors.mr2.word_layers import TextCnn
from xpose_ray.detectors.registry import section_key
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.training.batches import predict
from xpose_ray.training.saved_model import load_model, model_files
from xpose_ray.training.shards import from_rows, to_rows

READ_REPLY_TEXTS = ["tree-rvnn", "tree-transformer", "glan", "ebgcn", "mfan"]
PROPAGATION = [*READ_REPLY_TEXTS, "att-rnn"]
every_word_model = pytest.mark.parametrize("name", [*PROPAGATION, "mvae"])
FILLER = ["the", "bridge", "今", "天", "look", "river", "wow", "news", "!"]
TELLING = ["confirmed", "hoax", "谣"]


def small(name):
    own = {"width": 12, "vocabulary": 512} | ({"width": 24, "dropout": 0.1} if name == "mfan" else {})
    return DetectorSettings(name=name, **{section_key(name): own})


def reply(number, parent, text, user=None):
    parent_id = None if parent is None else str(parent)
    return {"reply_id": str(number), "parent_id": parent_id, "text": text, "user_id": user, "epoch_s": None}


def with_threads(examples, threads):
    settings, post = DataSettings(max_replies=5000), {"posted_at": None, "extra": None}
    rows = [thread(post | {"text": text}, replies, settings) for text, replies in threads]
    return replace(examples, content=pa.Table.from_pylist(rows, THREAD_SCHEMA))


def spreading(posts=24, seed=0, classes=2, told_by="replies"):
    """Trees of every shape, some of one node, and some with no users."""
    examples, chance, threads = generate(posts, seed, classes=classes), random.Random(seed), []
    for number, label in enumerate(examples.labels):

        def text(tells, label=label):
            return " ".join([*chance.choices(FILLER, k=chance.randrange(4)), *[TELLING[label]] * tells])

        replies = [
            reply(n, chance.choice([None, *range(n)]), text(told_by == "replies"), (number % 3 and f"u{n % 4}") or None)
            for n in range(0 if number % 12 == 1 else chance.randrange(1, 7))
        ]
        threads.append((text(told_by == "post"), replies))
    return with_threads(examples, threads)


def built(name, classes=3):
    torch.manual_seed(0)
    model = make_detector(small(name), WIDTHS, classes)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.2)
    return model.eval()


@every_word_model
@pytest.mark.slow
def test_it_learns_three_classes_and_reloads_unchanged(name):
    told_by = "replies" if name in READ_REPLY_TEXTS else "post"
    train, validation = (spreading(posts, seed, 3, told_by) for posts, seed in ((192, 0), (60, 1)))
    training = TrainSettings(learning_rate=1e-3, batch_size=16, epochs=10, patience=10)
    fitted = fit(train, validation, small(name), training, 3)
    assert fitted.progress.best_score > 80
    card = {"detector": small(name).model_dump(), "widths": WIDTHS._asdict(), "classes": TELLING}
    reloaded, _ = load_model(model_files(fitted.model, card))
    np.testing.assert_array_equal(*(predict(each, validation) for each in (reloaded, fitted.model)))


@every_word_model
def test_a_post_scores_the_same_alone_and_among_others(name):
    model, examples = built(name), spreading(14)
    together = predict(model, examples)
    alone = np.concatenate([predict(model, examples.take([row])) for row in range(len(examples))])
    np.testing.assert_allclose(alone, together, atol=1e-5)
    assert np.ptp(together, axis=0).max() > 1e-4


@every_word_model
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_trains_on_empty_posts_with_no_replies(name, precision):
    examples = with_threads(generate(5), [("", [])] * 5)
    for posts in (examples, spreading(5)):
        training = TrainSettings(batch_size=4, epochs=1, precision=precision)
        assert np.isfinite(fit(posts, posts, small(name), training, 2).progress.best_score)


@pytest.mark.parametrize("name", PROPAGATION)
@pytest.mark.slow
def test_a_tree_2000_replies_deep_is_trained_on(name):
    chain = [reply(n, n - 1 if n else None, f"word{n}") for n in range(2000)]
    batch = batch_of(with_threads(generate(2), [("deep", chain), ("alone", [])]), small(name))
    assert Threads.of(batch).depths.max() == 2000
    model = built(name).train()
    model.loss(batch).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)
    assert model.words.weight.grad.any()


@pytest.mark.parametrize("name", READ_REPLY_TEXTS)
def test_the_shape_of_the_tree_matters(name):
    texts = ["hoax ?", "no", "look here"]
    star, chain = ([reply(n, n - 1 if n and deep else None, text) for n, text in enumerate(texts)] for deep in (0, 1))
    model = built(name)
    logits = [model(batch_of(with_threads(generate(1), [("a post", tree)]), small(name))) for tree in (star, chain)]
    assert (logits[0] - logits[1]).abs().max() > 1e-6


def test_tree_rvnn_is_the_recursion_of_its_paper():
    model, examples = built("tree-rvnn"), spreading(6)
    batch = batch_of(examples, small("tree-rvnn"))
    threads = Threads.of(batch)
    texts = model.words.bags(threads.words, threads.lengths)

    def leaves(node, above):
        state = model.cell(texts[node], above)
        return [leaf for child in (threads.parents == node).nonzero()[:, 0] for leaf in leaves(child, state)] or [state]

    expected = [model.classifier(torch.stack(leaves(root, None)).amax(dim=0)) for root in threads.roots]
    torch.testing.assert_close(model(batch), torch.stack(expected))


def test_the_unpadded_text_cnn_is_a_convolution_over_each_text():
    cnn, lengths = TextCnn(7), torch.tensor([1, 6, 3])
    vectors = torch.randn(10, 7)
    for found, text in zip(cnn(vectors, lengths), vectors.split(lengths.tolist()), strict=True):
        expected = []
        for each in cnn.filters:
            kernel = each.weight.unflatten(1, (-1, 7)).transpose(1, 2)
            expected.append(F.conv1d(F.pad(text.T, (0, kernel.shape[2] - 1)), kernel, each.bias).relu().amax(dim=1))
        torch.testing.assert_close(found, scaled(torch.cat(expected)))


def test_threads_survive_streaming():
    examples = spreading(9)
    restored = from_rows(to_rows(examples), WIDTHS)
    assert restored.content.to_pylist() == examples.content.to_pylist()


def test_evidence_attention_is_equation_2():
    attention, post, items = EvidenceAttention(6, 4), torch.randn(2, 6), torch.randn(2, 3, 4)
    items[0, 2], items[1] = 0, 0
    weights = (attention.query(post[0]) @ attention.key(items[0, :2]).T / 4**0.5).softmax(dim=0)
    expected = torch.zeros(2, 3, 4)
    expected[0, :2] = weights[:, None] * items[0, :2]
    torch.testing.assert_close(attention(post, items), expected.flatten(1))


@pytest.mark.parametrize(("shared", "learns"), [({"m": 1}, True), ({"m": 10}, True), ({"routes": []}, False)])
def test_the_retrieval_model_learns_from_evidence_and_only_from_that(shared, learns):
    training = TrainSettings(learning_rate=1e-3, batch_size=32, epochs=8)
    fitted = fit(generate(384, classes=3), generate(120, 1, classes=3), tiny("retrieval", **shared), training, 3)
    assert fitted.progress.best_score > 75 if learns else fitted.progress.best_score < 50


def test_the_retrieval_models_classifier_has_the_papers_size():
    settings = DetectorSettings(name="retrieval", m=5, m_visual=5, routes=["image"], retrieval={"with_post": False})
    with torch.device("meta"):
        model = make_detector(settings, type(WIDTHS)(768, 2048, 768), 3)
    assert [tuple(layer.weight.shape) for layer in model.classifier[1::3]] == [(1024, 768 * 5 + 2048 * 5), (3, 1024)]
