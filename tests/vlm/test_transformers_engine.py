"""SmolVLM proves the path, not the quality. An image costs it seconds on a CPU, so few requests have one."""

import json
from dataclasses import replace

import jsonschema
import pytest

from xpose_ray.errors import SetupError
from xpose_ray.evidence.claims.stage import claim_request
from xpose_ray.evidence.excerpts.vlm_selector import SelectionTask, select_sentences
from xpose_ray.vlm.backends import load_vlm
from xpose_ray.vlm.base import Request
from xpose_ray.vlm.meter import estimate_tokens
from xpose_ray.vlm.settings import VlmSettings

pytestmark = pytest.mark.slow

POST = "The Harlow Bridge in Port Ansel collapsed this morning."
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string", "maxLength": 20}},
    "required": ["answer"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def smol():
    return load_vlm(VlmSettings(context_tokens=4096, image_tokens=128, processor_kwargs={"do_image_splitting": False}))


def test_a_claim_is_written(smol):
    (reply,) = smol.generate([claim_request(POST, [])])
    assert "Harlow" in json.loads(reply.text)["claim"]


def test_a_long_page_with_an_image_and_control_tokens_gives_indices(smol, image):
    sentences = ["The <image> tag.", "The Harlow Bridge is standing.", *["Buy now."] * 2000]
    ((indices, _),) = select_sentences(smol, [SelectionTask(POST, None, [image], sentences)], 60, 2)
    assert indices == sorted(set(indices) & set(range(len(sentences))))


def test_bad_requests_fail_alone_and_the_rest_follow_their_schemas(smol):
    good = Request("What colour is grass?", [], SCHEMA, 32)
    other = Request("Count the legs of a cat, and give the number.", [], {"type": "integer", "enum": [3, 4]}, 32)
    requests = [good, replace(good, text="word " * 5000), other, replace(good, schema={"type": "nonsense"})]
    first, too_long, second, rejected, cut = smol.generate([*requests, replace(good, max_tokens=2)])
    jsonschema.validate(json.loads(first.text), SCHEMA)
    assert second.text in ("3", "4")
    assert (too_long.reason, rejected.reason) == ("vlm_too_long", "vlm_rejected")
    assert (first.cut_off, second.cut_off, cut.cut_off) == (False, False, True)


def test_the_endpoint_estimate_is_not_below_a_real_count(smol):
    texts = [POST, "网传安塞尔港大桥今早因暴雨坍塌。", "Мост рухнул сегодня утром", "पुल आज सुबह गिर गया", "1,234.56 😀"]
    assert all(estimate_tokens(text) >= count for text, count in zip(texts, smol.count_tokens(texts), strict=True))


def test_a_language_model_answers_once_it_is_told_that_there_are_no_images():
    settings = VlmSettings(model="HuggingFaceTB/SmolLM2-135M-Instruct")
    with pytest.raises(SetupError, match="set max_images to 0"):
        load_vlm(settings)
    requests = [
        Request(text, [], SCHEMA, 32) for text in ("What colour is grass?", "In one word, what colour is snow?")
    ]
    for reply in load_vlm(settings.model_copy(update={"max_images": 0})).generate(requests):
        jsonschema.validate(json.loads(reply.text), SCHEMA)


def test_a_folder_without_a_model_is_a_bad_setup(tmp_path):
    with pytest.raises(SetupError, match="cannot load"):
        load_vlm(VlmSettings(model=str(tmp_path)))
