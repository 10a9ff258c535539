import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.detectors.generated import WIDTHS, generate
from xpose_ray.datasets import examples
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.settings import DetectorSettings

ALONG, ACROSS = np.float32([[1, 0]]), np.float32([[0, 1]])
# Item 1 has the largest dot product with either query, and the largest cosine with neither.
POST = Examples(
    text=ALONG,
    image=ACROSS,
    has_image=np.array([True]),
    text_query=ALONG,
    image_query=ACROSS,
    evidence=np.float32([[0, 1], [9, 9], [1, 0], [-1, 0], [0, 0]]),
    text_image_cosine=np.float32([0]),
    cues=np.zeros((5, 0), np.float32),
    slots=np.int32([[[3, -1, 1, 2], [4, 1, 0, -1]]]),
    labels=np.array([0]),
)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [[2, 1, 3, -1], [0, 1, 4, -1]]),
        ({"m": 1}, [[2], [0]]),
        ({"m": 0}, [[], []]),
        ({"m": 2, "rerank": False}, [[3, 1], [4, 1]]),
        ({"m": 1, "routes": "image"}, [[-1], [0]]),
        ({"m": 1, "routes": ()}, [[-1], [-1]]),
        ({"m": 3, "use_image": False}, [[2, 1, 3], [1, 4, 0]]),
    ],
)
def test_top_slots(settings, expected):
    top = POST.seen_by(DetectorSettings(**settings)).slots
    assert (top.dtype, top.tolist()) == (np.int32, [expected])


def test_a_zero_query_keeps_search_order():
    blank = replace(POST, image_query=0 * ACROSS)
    assert blank.seen_by(DetectorSettings()).slots[0, 1].tolist() == [4, 1, 0, -1]


@pytest.mark.parametrize("slots", [0, 3])
def test_an_empty_pool(slots):
    bare = replace(POST, evidence=POST.evidence[:0], slots=np.full((1, 2, slots), -1, np.int32))
    assert bare.seen_by(DetectorSettings()).slots.tolist() == [[[-1] * slots] * 2]


def test_reranking_in_chunks_changes_nothing(monkeypatch):
    whole = generate().seen_by(DetectorSettings(m=2)).slots
    monkeypatch.setattr(examples, "RERANK_CHUNK", 3 * WIDTHS.evidence)
    assert np.array_equal(generate().seen_by(DetectorSettings(m=2)).slots, whole)


@pytest.mark.parametrize(("rows", "count"), [([5, 2], 2), ([], 0), (slice(3), 3), (np.arange(24) < 4, 4)])
def test_take_shares_the_pool(rows, count):
    posts = generate()
    taken = posts.take(rows)
    assert (len(taken), taken.widths) == (count, WIDTHS)
    assert taken.evidence is posts.evidence
    assert np.array_equal(taken.slots, posts.slots[rows])


def test_examples_settings_and_metrics_need_no_torch():
    code = "import sys, xpose_ray.datasets.examples, xpose_ray.training.metrics; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
