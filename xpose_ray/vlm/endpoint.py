"""A model behind an OpenAI-compatible server."""

import asyncio
import copy
import json
import math
import ssl
import time
from collections.abc import Awaitable, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

import httpx2
import openai

from xpose_ray.common.api_keys import read_key, redact
from xpose_ray.common.event_loop import gather, run_to_end
from xpose_ray.common.retries import RetryPolicy
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.chat_api import ChatError, means_too_long, read_document, read_reply, read_usage, request_body
from xpose_ray.vlm.meter import SPENDING_CAP, Meter, estimate_tokens
from xpose_ray.vlm.prompts import probe_request
from xpose_ray.vlm.settings import VlmSettings

_CONNECT_TIMEOUT_S = 10
_MAX_WAIT_S = 60
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
_REMEDIES = {
    401: "The key was refused: check api_key_env and the variable that it names.",
    402: "The account has no credit: add some, then run again.",
    404: "Check model, and that base_url is the address before /chat/completions (it usually ends in /v1).",
}


class EndpointVlm:
    def __init__(self, settings: VlmSettings) -> None:
        self.settings = settings
        self._meter: Meter | None = None
        if settings.base_url is None:
            raise SetupError("The VLM backend 'endpoint' needs base_url, such as http://127.0.0.1:8000/v1.")
        self._base_url = settings.base_url
        # vLLM's customary key is `EMPTY`.
        self._key = read_key(settings.api_key_env, "api_key_env", min_chars=1)
        settings.require_price()
        self._probed_at = -math.inf
        self._slots, self._probing = asyncio.Semaphore(settings.concurrency), asyncio.Lock()
        self._client = _client(self._base_url, self._key)

    def paid_from(self, meter: Meter) -> "EndpointVlm":
        """A copy that shares this one's slots and connections."""
        paying = copy.copy(self)
        paying._meter = meter
        return paying

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [estimate_tokens(text) for text in texts]

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        return run_to_end(gather(map(self._answer, requests)))

    async def check(self, probe: bool) -> None:
        """Raises SetupError unless the server is up and has the model. A probe proves the key, images and schemas.

        It then closes its connections, and can no longer be asked.
        """
        async with self._client as client:
            try:
                self._check_listing(await self._send(client.get("/models", cast_to=httpx2.Response)))
            except ChatError as error:
                # Not every server lists its models, so only silence counts against it.
                if error.status == 0 or (error.status == 401 and not probe):
                    raise self._setup_error(error) from None
            # Some list them to anyone, so only a completion proves the key.
            if probe:
                await self._probe(self.settings.max_images)

    def _check_listing(self, listing: dict[str, Any]) -> None:
        entries = listing.get("data")
        if not isinstance(entries, list):
            return
        served = {str(entry.get("id")): entry for entry in entries if isinstance(entry, dict)}
        # OpenRouter takes a variant, as in `name:nitro`, that it does not list.
        if not served.keys() & {self.settings.model, self.settings.model.partition(":")[0]}:
            names = ", ".join(get_close_matches(self.settings.model, served, n=5, cutoff=0)) or "none"
            raise SetupError(f"{self._base_url} does not serve {self.settings.model}. Set model to one of: {names}.")
        limit = served.get(self.settings.model, {}).get("max_model_len")
        if isinstance(limit, int) and limit < self.settings.context_tokens:
            raise SetupError(
                f"{self._base_url} takes {limit} tokens, but context_tokens is {self.settings.context_tokens}. "
                "Lower that setting, or raise the server's --max-model-len."
            )

    async def _answer(self, request: Request) -> Reply | ItemError:
        # The slot is held through waits and probes, so that a struggling server gets less traffic.
        async with self._slots:
            try:
                return await self._complete(request)
            except ItemError as error:
                return error
            except (OSError, ValueError) as error:
                return ItemError("vlm_bad_image", str(error))
            except ChatError as error:
                fault, failed_at = error, time.monotonic()
            if fault.status in _REMEDIES:
                raise self._setup_error(fault)
            async with self._probing:
                if self._probed_at < failed_at:
                    await self._probe(len(request.images))
        if fault.transient:
            return ItemError("vlm_unavailable", str(fault), retryable=True)
        too_long = fault.status == 413 or means_too_long(str(fault))
        return ItemError("vlm_too_long" if too_long else "vlm_rejected", str(fault))

    async def _probe(self, image_count: int) -> None:
        try:
            await self._complete(probe_request(image_count))
        except ChatError as error:
            raise self._setup_error(error) from None
        except ItemError:
            return  # The cap leaves nothing for a probe, nor for the requests that it would have stopped.
        self._probed_at = time.monotonic()

    async def _complete(self, request: Request) -> Reply:
        body = request_body(request, self.settings)
        text_tokens = estimate_tokens(request.text_for_compact_json + json.dumps(request.schema))
        read_tokens = text_tokens + len(request.images) * self.settings.image_tokens
        most = self.settings.micro_usd(read_tokens, request.max_tokens)

        async def attempt() -> Reply:
            if self._meter and not await self._meter.take(most):
                raise ItemError(SPENDING_CAP, "spending.cap_usd leaves too little for this request", retryable=True)
            billed = most
            try:
                document = await self._send(self._client.post("/chat/completions", body=body, cast_to=httpx2.Response))
                billed = self.settings.micro_usd(*used) if (used := read_usage(document)) else most
            except ChatError as error:
                billed = most if error.may_be_billed else 0
                raise
            finally:
                if self._meter:
                    await self._meter.correct(most, billed)
            return read_reply(document)

        return await RetryPolicy(max_attempts=self.settings.max_attempts, max_pause_s=_MAX_WAIT_S).retrying()(attempt)

    async def _send(self, sending: Awaitable[httpx2.Response]) -> dict[str, Any]:
        """The response is taken raw: servers stray from the SDK's types, and the key must be taken out of it first."""
        try:
            response = await asyncio.wait_for(sending, self.settings.timeout_s)
        except openai.APIStatusError as error:
            response = error.response
        except TimeoutError:
            raise ChatError(0, f"no answer in time (timeout_s is {self.settings.timeout_s:g})") from None
        except openai.APIError as error:
            was_sent = not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise ChatError(0, redact(repr(error.__cause__ or error), self._key), was_sent=was_sent) from None
        return read_document(response.status_code, response.headers, redact(response.text, self._key))

    def _setup_error(self, error: ChatError) -> SetupError:
        if error.status in _REMEDIES:
            remedy = _REMEDIES[error.status]
        elif error.status == 403:
            remedy = "The key was refused, or may not use this model: check api_key_env and model."
        elif "max_completion_tokens" in str(error):
            remedy = "Set extra_body to {max_tokens: null, temperature: null}, as OpenAI's reasoning models need."
        elif error.transient:
            remedy = "It is down or overloaded: start it, check base_url, or lower concurrency, then run again."
        else:
            remedy = "It refuses even a plain request: check extra_body, and that the model takes images and schemas."
        return SetupError(f"The VLM endpoint {self._base_url} failed for {self.settings.model} ({error}). {remedy}")


def _client(base_url: str, key: str | None) -> openai.AsyncOpenAI:
    async def set_headers(request: httpx2.Request) -> None:
        """The SDK adds what the user's OPENAI_* variables say, which is not meant for every server."""
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        request.headers.update({"Authorization": f"Bearer {key}"} if key else {})

    # A redirect would carry the post to another host. Retries are ours, since each one is paid for.
    http = openai.DefaultAsyncHttpxClient(
        verify=_certificates(), follow_redirects=False, trust_env=False, event_hooks={"request": [set_headers]}
    )
    timeout = openai.Timeout(None, connect=_CONNECT_TIMEOUT_S)
    return openai.AsyncOpenAI(base_url=base_url, api_key="-", max_retries=0, timeout=timeout, http_client=http)


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a request, and each check makes a client."""
    return httpx2.create_ssl_context(trust_env=False)
