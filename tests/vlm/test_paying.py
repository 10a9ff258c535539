"""An endpoint with a key, against the spending cap."""

import asyncio
import json
import subprocess
import sys
import time

import pytest
from aiohttp import web

import xpose_ray
from tests.helpers import (
    DEMO,
    NO_FINDINGS,
    ONLY_CLAIMS,
    as_options,
    build_inline,
    import_demo,
    on_endpoint,
    rows,
    xpose,
)
from tests.ray_head import free_port, wait_until
from tests.vlm.chat_server import default_reply, failure
from xpose_ray import SetupError
from xpose_ray.engine.process import COMMIT_EVERY_S
from xpose_ray.vlm.endpoint import EndpointVlm

pytestmark = pytest.mark.slow

READ, WRITTEN = 100, 10
PRICES = {"million_tokens_usd": 2, "million_reply_tokens_usd": 10}
CALL_USD = (READ * 2 + WRITTEN * 10) / 1e6


def billed(seen):
    answer = (
        {"reasoning": "", "verdict": "accurate", "confidence": 90} if seen.step == "verdict" else default_reply(seen)
    )
    usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN}
    return web.json_response({"choices": [{"message": {"content": json.dumps(answer)}}], "usage": usage})


@pytest.fixture
def paid(chat, monkeypatch):
    monkeypatch.setenv("VLM_KEY", "a-long-enough-key")
    chat.reply = billed

    def settings(stage, **vlm):
        own = on_endpoint(chat, stage)
        return own | {f"{stage}.vlm": own[f"{stage}.vlm"] | {"api_key_env": "VLM_KEY"} | vlm}

    return settings


@pytest.fixture
def posts(workspace):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    return workspace


def spent(workspace):
    return xpose_ray.status(workspace)["spent_usd"]


def test_a_key_needs_a_price_and_a_price_needs_a_cap(posts, paid, chat):
    for command in (build_inline, lambda where, settings: xpose_ray.estimate(where, overrides=settings)):
        with pytest.raises(SetupError, match="million_tokens_usd"):
            command(posts, ONLY_CLAIMS | paid("claims"))
    with pytest.raises(SetupError, match=r"spending\.cap_usd is 0"):
        build_inline(posts, ONLY_CLAIMS | paid("claims", **PRICES))
    assert chat.requests == chat.probes == []


def test_ones_own_server_needs_no_cap_and_is_in_the_dry_run(posts, paid):
    settings = ONLY_CLAIMS | paid("claims", million_tokens_usd=0)
    needed = xpose_ray.estimate(posts, overrides=settings)
    assert (needed.calls, needed.usd) == (24, 0) and "test-vlm" in needed.summary()
    build_inline(posts, settings)
    assert (len(rows("claims", posts)), spent(posts), xpose_ray.estimate(posts).calls) == (8, 0, 0)


def test_the_cap_holds_back_whole_posts_and_the_dry_runs_cap_finishes_them(posts, paid, chat):
    settings = ONLY_CLAIMS | paid("claims", **PRICES)
    cap = xpose_ray.estimate(posts, overrides=settings).usd / 8 + 8 * CALL_USD
    report = build_inline(posts, settings | {"spending.cap_usd": cap})
    done = len(rows("claims", posts))
    assert 0 < done == 8 - report.calls_held_back == 8 - xpose_ray.status(posts)["unfinished_posts"] < 8
    assert spent(posts) == pytest.approx(3 * done * CALL_USD) and spent(posts) <= cap

    build_inline(posts, {"spending.cap_usd": xpose_ray.estimate(posts).cap_needed_usd})
    assert (len(rows("claims", posts)), len(chat.requests), chat.probes) == (8, 24, [])
    assert spent(posts) == pytest.approx(24 * CALL_USD) and sum(rows("spending", posts, "calls")) == 24


def test_the_dry_run_bounds_pages_not_yet_found_even_if_the_server_reports_no_usage(workspace, paid, chat):
    import_demo(workspace)
    chat.reply = default_reply
    settings = paid("excerpts", **PRICES) | {"embeddings.enabled": False, "search.results_per_route": 2}
    before = xpose_ray.estimate(workspace, overrides=settings)
    assert (before.calls, before.exact) == (8 * 2 * 2, False)
    report = build_inline(workspace, settings | {"spending.cap_usd": before.usd})
    assert report.calls_held_back == 0 < spent(workspace) <= before.usd
    assert xpose_ray.estimate(workspace).calls == 0


@pytest.mark.parametrize(("status", "costs"), [(400, False), (500, False), (504, True)])
def test_a_request_is_refunded_only_if_it_was_refused(posts, paid, chat, status, costs):
    chat.reply = lambda seen: billed(seen) if seen.step == "probe" else failure(status)
    build_inline(posts, ONLY_CLAIMS | paid("claims", **PRICES) | {"spending.cap_usd": 10})
    assert (spent(posts) > len(chat.probes) * CALL_USD + 1e-9) == costs


def test_a_request_that_could_not_connect_costs_nothing(posts, paid, monkeypatch):
    monkeypatch.setattr(EndpointVlm, "check", lambda *_: asyncio.sleep(0))
    settings = ONLY_CLAIMS | paid("claims", **PRICES, base_url=f"http://127.0.0.1:{free_port()}/v1")
    with pytest.raises(SetupError, match="It is down"):
        build_inline(posts, settings | {"spending.cap_usd": 10})
    assert sum(rows("spending", posts, "calls")) > 0 == spent(posts)


def test_a_kill_books_and_repeats_only_the_requests_in_flight(workspace, paid, chat):
    async def until_the_kill(seen):
        if len(chat.requests) > answered:
            await asyncio.Event().wait()
        return billed(seen)

    xpose_ray.import_data("pages", DEMO / "pages", workspace)
    answered, in_flight, chat.reply = 10, 2, until_the_kill
    settings = paid("excerpts", **PRICES, concurrency=in_flight) | NO_FINDINGS | {"embeddings.enabled": False}
    check = ["check", DEMO / "posts.csv", "-w", workspace, "--set=spending.cap_usd=0.1", *as_options(settings)]
    with subprocess.Popen([sys.executable, "-m", "xpose_ray", *check]) as job:
        wait_until(lambda: len(chat.requests) == answered + in_flight or job.poll() is not None)
        time.sleep(2 * COMMIT_EVERY_S)
        job.kill()
    # A request in flight is booked at its bound, which is about 16 times what this server bills.
    assert answered * CALL_USD < spent(workspace) < (answered + 20 * in_flight) * CALL_USD

    chat.reply = billed
    done = xpose(*check)
    assert done.returncode == 0 and xpose_ray.status(workspace)["unfinished_posts"] == 0, done.stderr
    assert len(chat.requests) == len({seen.text for seen in chat.requests}) + in_flight


def test_a_judge_stops_at_the_cap_and_the_row_says_so(workspace, paid, chat):
    xpose_ray.import_data("pages", DEMO / "pages", workspace)
    judge = {"judge.kind": "vlm", "judge.vlm": paid("judge", **PRICES)["judge.vlm"]}
    settings = judge | {"excerpts.selector": "lead", "embeddings.enabled": False}

    def check(cap):
        overrides = settings | {"spending.cap_usd": cap}
        return xpose_ray.check(None, workspace, text="The Tarn dam burst.", overrides=overrides, quiet=True).posts[0]

    post = check(1e-6)
    assert (post["reason"], chat.requests) == ("judge_failed", []) and "spending_cap" in post["problems"][0]
    post = check(1)
    assert (post["verdict"], post["problems"], spent(workspace)) == ("not misleading", [], CALL_USD)
