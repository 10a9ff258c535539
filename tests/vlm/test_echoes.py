import json

import pytest

from tests.vlm.chat_server import default_reply
from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims.stage import write_claims
from xpose_ray.evidence.summaries.stage import summarise
from xpose_ray.evidence.topics.stage import choose_topics

POST = "The Harlow Bridge collapsed this morning."


def claim_with(server, vlm, image, step, answer, post=POST):
    server.reply = lambda seen: default_reply(seen) | (answer if seen.step == step else {})
    return write_claims(vlm, [(post, [image])], max_queries=2)[0]


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        ("claim", {"claim": "State what the post asserts, as one or two sentences"}),
        ("claim", {"claim": "<post> The Harlow Bridge collapsed"}),
        ("context", {"ocr_text": "a list of the people, organisations, places and ev"}),
        ("context", {"who": "Who is involved?"}),
        ("context", {"entities": ["Harlow Bridge", "what the image shows"]}),
        ("queries", {"queries": ["Harlow Bridge", "The first query covers the main assertion."]}),
    ],
)
def test_a_reply_that_repeats_the_instructions_is_a_failure(server, vlm, image, step, answer):
    error = claim_with(server, vlm, image, step, answer)
    assert isinstance(error, ItemError) and error.reason == "vlm_echo"
    assert server.requests[-1].step == step


@pytest.mark.parametrize(
    "answer",
    [
        {"image_description": "The image shows a bridge in the water"},
        {"ocr_text": "No text in the image"},
        {"what": "A bridge is said to have collapsed in Harlow this morning"},
    ],
)
def test_a_few_words_in_common_are_no_echo(server, vlm, image, answer):
    claim = claim_with(server, vlm, image, "context", answer)
    assert {name: claim[name] for name in answer} == answer


def test_words_that_the_post_has_too_are_no_echo(server, vlm, image):
    assert claim_with(server, vlm, image, "context", {"ocr_text": "who is involved"}, "Who is involved?")["ocr_text"]


def test_a_choice_from_the_prompts_list_is_no_echo_and_a_summary_can_be_one(server, vlm):
    server.reply = lambda seen: json.dumps({"topic": "crime, law and justice", "summary": seen.text[:80]})
    assert choose_topics(vlm, [(POST, [])])[0]["topic"] == "crime, law and justice"
    assert summarise(vlm, [POST], 100)[0].reason == "vlm_echo"
