import asyncio
import time
import traceback

import pytest
from aiohttp import web

from tests.vlm.chat_server import MODEL, ChatServer, completion, default_reply, failure
from xpose_ray.errors import SetupError
from xpose_ray.evidence.claims.stage import claim_request
from xpose_ray.evidence.excerpts.vlm_selector import selection_request
from xpose_ray.vlm.backends import check_setup, load_vlm
from xpose_ray.vlm.base import Reply
from xpose_ray.vlm.settings import VlmSettings

KEY = "sk-test/0123456789"


def requests(*posts):
    return [claim_request(post, []) for post in posts]


def only_for(post, make_response):
    return lambda seen: make_response() if seen.tagged("post") == post else default_reply(seen)


def test_a_request_is_greedy_and_constrained_with_its_image_first(server, image):
    request = selection_request("a post", [image], "", ["A sentence."], 5, with_stance=False)
    settings = server.settings(stop=["<|im_end|>"], extra_body={"provider": {"a": 1}}, processor_kwargs={"b": 2})
    load_vlm(settings).generate([request])
    (seen,) = server.requests
    assert seen.images[0].startswith("data:image/jpeg;base64,")
    assert (seen.schema, seen.authorization) == (request.schema, None)
    assert seen.text.startswith(request.text) and seen.text.endswith('{"sentences":[...]}')
    assert (seen.body["temperature"], seen.body["stop"], seen.body["provider"]) == (0, ["<|im_end|>"], {"a": 1})
    assert "mm_processor_kwargs" not in seen.body


def test_requests_overlap_up_to_the_limit_and_keep_their_order(server):
    running, counts = set(), []

    async def slowly(seen):
        post = seen.tagged("post")
        running.add(post)
        counts.append(len(running))
        await asyncio.sleep(0.3 if post == "0" else 0.1)
        running.remove(post)
        return post

    server.reply = slowly
    assert load_vlm(server.settings(concurrency=3)).generate(requests(*"012345")) == [Reply(n) for n in "012345"]
    assert max(counts) == 3


def test_it_can_be_called_inside_an_event_loop(vlm):
    async def notebook_cell():
        return vlm.generate(requests("a"))

    assert isinstance(asyncio.run(notebook_cell())[0], Reply)


@pytest.mark.parametrize(
    ("make_response", "expected"),
    [
        (lambda: completion(None, reasoning="x"), Reply("", reasoning="x")),
        (lambda: completion(None, reasoning_content="x"), Reply("", reasoning="x")),
        (lambda: completion([{"type": "text", "text": "x"}]), Reply("x")),
        (lambda: completion("x", "length"), Reply("x", cut_off=True)),
    ],
)
def test_shapes_of_a_completion(server, vlm, make_response, expected):
    server.reply = lambda seen: make_response()
    assert vlm.generate(requests("a")) == [expected]


@pytest.mark.parametrize(
    ("make_response", "reason"),
    [
        (lambda: failure(400, "This model's maximum context length is 2048 tokens"), "vlm_too_long"),
        (lambda: web.Response(status=413, text="<html>"), "vlm_too_long"),
        (lambda: failure(403, "flagged by moderation"), "vlm_rejected"),
        (lambda: completion(None, refusal="No."), "vlm_rejected"),
        (lambda: failure(500), "vlm_unavailable"),
        (lambda: failure(200, code=502), "vlm_unavailable"),
        (lambda: completion("{", "error"), "vlm_unavailable"),
        (lambda: web.json_response({"choices": []}), "vlm_unavailable"),
        (lambda: asyncio.sleep(30), "vlm_unavailable"),
    ],
)
def test_one_bad_request_harms_no_other(server, make_response, reason):
    server.reply = only_for("bad", make_response)
    first, error, last = load_vlm(server.settings(max_attempts=1, timeout_s=1)).generate(requests("a", "bad", "b"))
    assert isinstance(first, Reply) and isinstance(last, Reply)
    assert (error.reason, error.retryable) == (reason, reason == "vlm_unavailable")


@pytest.mark.parametrize("status", [429, 200])
@pytest.mark.slow
def test_retry_after_is_honoured(server, status):
    times = []

    def busy_at_first(seen):
        times.append(time.monotonic())
        return failure(status, code=429, headers={"Retry-After": "2"}) if len(times) == 1 else "fine"

    server.reply = busy_at_first
    assert load_vlm(server.settings()).generate(requests("a")) == [Reply("fine")]
    assert times[1] - times[0] >= 1.99


@pytest.mark.parametrize(
    ("make_response", "remedy"),
    [
        (lambda: failure(401), "key was refused"),
        (lambda: failure(403), "key was refused"),
        (lambda: failure(200, code=402), "no credit"),
        (lambda: failure(429, code="insufficient_quota"), "no credit"),
        (lambda: failure(404), "Check model"),
        (lambda: failure(400, "response_format is not supported"), "plain request"),
        (lambda: failure(503), "down or overloaded"),
        (lambda: web.Response(text="<html>Sign in</html>"), "check base_url"),
        (lambda: asyncio.sleep(30), "timeout_s"),
    ],
)
def test_a_bad_setup_stops_the_batch_early(server, make_response, remedy):
    server.reply = lambda seen: make_response()
    with pytest.raises(SetupError, match=remedy):
        load_vlm(server.settings(max_attempts=1, concurrency=2, timeout_s=0.5)).generate(requests(*"x" * 100))
    assert len(server.requests) < 10


@pytest.mark.slow
def test_a_server_that_dies_between_batches_stops_the_job():
    with ChatServer() as server:
        vlm = load_vlm(server.settings(max_attempts=2))
        vlm.generate(requests("a"))
    with pytest.raises(SetupError, match="down"):
        vlm.generate(requests("a", "b"))
    with pytest.raises(SetupError, match="down"):
        check_setup(server.settings())


def test_the_key_is_sent_and_never_shown(server, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("VLM_KEY", KEY + "\n")
    settings = server.settings(api_key_env="VLM_KEY", million_tokens_usd=0)
    server.key = KEY
    server.reply = only_for("bad", lambda: failure(400, f"Refused for {KEY}"))
    (error,) = load_vlm(settings).generate(requests("bad"))
    assert error.detail == "HTTP 400: Refused for REDACTED"

    server.key = "another"
    with pytest.raises(SetupError, match="key was refused") as caught:
        check_setup(settings)
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_preflight_passes_with_or_without_a_list_of_models(server):
    check_setup(server.settings())
    server.models = None
    check_setup(server.settings())
    assert not server.requests
    with pytest.raises(SetupError, match="Check model"):
        check_setup(server.settings(model="other"))


def test_preflight_says_what_to_mend(server, monkeypatch):
    monkeypatch.delenv("VLM_KEY", raising=False)
    server.models = [{"id": MODEL, "max_model_len": 2048}]
    for settings, message in [
        (VlmSettings(backend="endpoint"), "needs base_url"),
        (server.settings(api_key_env="VLM_KEY"), "VLM_KEY.*not set"),
        (server.settings(model="other"), f"does not serve other.*{MODEL}"),
        (server.settings(), "takes 2048 tokens"),
    ]:
        with pytest.raises(SetupError, match=message):
            check_setup(settings)


def test_the_users_openai_variables_reach_no_endpoint(server, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: private")
    load_vlm(server.settings()).generate(requests("a"))
    (seen,) = server.requests
    assert seen.authorization is None and "private" not in str(seen.headers)


def test_a_null_in_extra_body_drops_a_field_and_moves_the_cap(server):
    load_vlm(server.settings(extra_body={"max_tokens": None, "temperature": None})).generate(requests("a"))
    (seen,) = server.requests
    assert seen.body["max_completion_tokens"] == 384 and not seen.body.keys() & {"max_tokens", "temperature"}


def test_openrouters_variants_and_its_passing_402_are_no_bad_setup(server):
    server.models = [{"id": "other"}]
    check_setup(server.settings(model="other:nitro"), probe=False)
    error = {"error": {"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}}}
    server.reply = only_for("a", lambda: web.json_response(error, status=402))
    (failed,) = load_vlm(server.settings(max_attempts=1)).generate(requests("a"))
    assert (failed.reason, failed.retryable) == ("vlm_unavailable", True)
