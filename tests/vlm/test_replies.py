import pytest
from pydantic import BaseModel

from xpose_ray.evidence.excerpts.vlm_selector import selection_request
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.prompts import list_of, object_of, string_of
from xpose_ray.vlm.replies import read_answer


class Shape(BaseModel):
    claim: str


@pytest.mark.parametrize(
    "reply",
    [
        Reply('{"claim": "yes"}'),
        Reply('Sure {as asked}:\n```json\n{"claim": "yes"}\n```'),
        Reply("", reasoning='{"claim": "yes"}'),
        Reply('{"claim": "yes"}', reasoning='{"claim": "draft"}'),
        Reply('<think>{"claim": "draft"}</think>{"claim": "yes"}'),
        Reply('{"claim": "dra</think>{"claim": "yes"}'),
        Reply('{"claim": "yes"}</think>'),
        Reply('{"claim": "yes", "note": "</think>"}'),
        Reply('{"claim": "yes"}\n\n\n\n', cut_off=True),
    ],
)
def test_the_final_answer_is_found(reply):
    assert read_answer(reply, Shape) == Shape(claim="yes")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(" \n"), "vlm_empty_reply"),
        (Reply("None."), "vlm_not_json"),
        (Reply("null"), "vlm_not_json"),
        (Reply('{"claim": "ye'), "vlm_not_json"),
        (Reply('{"a": {"claim": "inner"}, "claim": "ye'), "vlm_not_json"),
        (Reply('{"claim": "draft"}</think>None.'), "vlm_not_json"),
        (Reply("[" * 100_000), "vlm_not_json"),
        (Reply('{"claim": "ye', cut_off=True), "vlm_cut_off"),
        (Reply("", cut_off=True, reasoning='Maybe {"claim": "draft"}, but'), "vlm_cut_off"),
        (Reply('{"claim": null}'), "vlm_wrong_shape"),
        (Reply('{"claim": {"text": "yes"}}'), "vlm_wrong_shape"),
        (Reply("{}"), "vlm_wrong_shape"),
    ],
)
def test_an_unreadable_reply_is_a_failure(reply, reason):
    error = read_answer(reply, Shape)
    assert (error.reason, error.retryable) == (reason, reason == "vlm_empty_reply")


def test_a_choice_of_sentences_is_shown_its_compact_form():
    request = selection_request("A post.", [], "", ["A sentence."], 5, with_stance=True)
    assert request.text_for_compact_json.endswith('{"sentences":[...],"stance":"..."}')


@pytest.mark.parametrize("shape", [string_of(9), list_of(string_of(9), 2)])
def test_a_reply_with_free_text_is_shown_no_form_that_a_model_could_copy(shape):
    assert Request("Say it.", [], object_of(claim=shape), 9).text_for_compact_json == "Say it."
