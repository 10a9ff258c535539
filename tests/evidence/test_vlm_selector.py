import pytest

from tests.vlm.chat_server import completion
from xpose_ray.evidence.excerpts.vlm_selector import Selection, SelectionTask, select_sentences

POST = "Harlow Bridge collapsed"
SENTENCES = ["Subscribe now.", "Harlow Bridge is\nstanding.[3]", "It was shut for an hour."]
TASK = SelectionTask(POST, None, [], SENTENCES)


def test_the_model_sees_image_post_claim_and_numbered_sentences(server, vlm, image):
    assert select_sentences(vlm, [SelectionTask(POST, "The claim", [image], SENTENCES)], 1000, 3) == [Selection([1])]
    (seen,) = server.requests
    assert (len(seen.images), seen.tagged("post"), seen.tagged("claim")) == (1, POST, "The claim")
    assert seen.sentences == {1: SENTENCES[0], 2: "Harlow Bridge is standing.(3)", 3: SENTENCES[2]}
    assert seen.schema["properties"]["sentences"]["items"] == {"type": "integer", "minimum": 1, "maximum": 3}


@pytest.mark.parametrize(
    ("numbers", "indices"),
    [([], []), ([3, 3, 1], [0, 2]), ([3, 2, 1], [1, 2]), (["2"], [1]), ([0, -1, 4, True, "Invented.", 2], [1])],
)
def test_numbers_become_ascending_distinct_indices(server, vlm, numbers, indices):
    server.reply = lambda seen: {"sentences": numbers}
    assert select_sentences(vlm, [TASK], 1000, 2) == [Selection(indices)]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "vlm_empty_reply"),
        ("None.", "vlm_not_json"),
        ({"sentences": None}, "vlm_wrong_shape"),
        ({"sentences": [7]}, "vlm_unknown_sentence"),
        ({"sentences": ["The bridge fell at 2."]}, "vlm_unknown_sentence"),
    ],
)
def test_an_unusable_reply_is_never_no_evidence(server, vlm, reply, reason):
    server.reply = lambda seen: reply
    assert select_sentences(vlm, [TASK], 1000, 2)[0].reason == reason


def test_an_answer_in_the_reasoning_field_is_used(server, vlm):
    server.reply = lambda seen: completion(None, reasoning='{"sentences": []}</think>{"sentences": [2]}')
    assert select_sentences(vlm, [TASK], 1000, 2) == [Selection([1])]


@pytest.mark.parametrize("page_tokens", [200, 1_000_000])
def test_a_long_page_is_narrowed_and_its_indices_still_hold(server, vlm, image, page_tokens):
    long_page = [f"Filler number {n} goes here." for n in range(3000)]
    long_page[2500] = "Harlow Bridge is standing."
    tasks = [TASK, SelectionTask(POST + " zz" * 9000, "y" * 9000, [image], long_page), TASK]
    assert select_sentences(vlm, tasks, page_tokens, 3) == [Selection([1]), Selection([2500]), Selection([1])]
    for seen in server.requests:
        page, whole = vlm.count_tokens([seen.tagged("page"), seen.text])
        assert page <= page_tokens
        assert whole + vlm.settings.image_tokens + seen.body["max_tokens"] <= vlm.settings.context_tokens


def test_pages_with_nothing_to_show_are_not_sent(server, vlm):
    tasks = [SelectionTask(POST, None, [], sentences) for sentences in ([], ["word " * 500], SENTENCES)]
    empty, too_long, fine = select_sentences(vlm, tasks, 100, 3)
    assert (empty.sentences, too_long.reason, fine.sentences, len(server.requests)) == ([], "vlm_too_long", [1], 1)


@pytest.mark.parametrize(("given", "stance"), [("refutes", "refutes"), (" Supports", "supports"), ("maybe", None)])
def test_the_stance_comes_in_the_same_reply(server, vlm, given, stance):
    server.reply = lambda seen: {"sentences": [2], "stance": given}
    assert select_sentences(vlm, [TASK], 1000, 2, with_stance=True) == [Selection([1], stance)]
    (seen,) = server.requests
    assert seen.schema["properties"]["stance"]["enum"] == ["supports", "refutes", "neutral"]
