"""A model behind an OpenAI-compatible server."""

import asyncio
import json
import math
import os
import re
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from typing import Any, TypeVar

import aiohttp
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential_jitter

from xpose_ray.errors import ItemError, SetupError
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.chat_api import ChatError, means_too_long, read_document, read_reply, read_usage, request_body
from xpose_ray.vlm.meter import SPENDING_CAP, Meter
from xpose_ray.vlm.prompts import probe_request
from xpose_ray.vlm.settings import VlmSettings

Result = TypeVar("Result")

_CONNECT_TIMEOUT_S = 10
_MAX_WAIT_S = 60
_BACKOFF = wait_exponential_jitter(max=_MAX_WAIT_S, jitter=0.5)
_REMEDIES = {
    401: "The key was refused: check api_key_env and the variable that it names.",
    402: "The account has no credit: add some, then run again.",
    404: "Check model, and that base_url is the address before /chat/completions (it usually ends in /v1).",
}


def estimate_tokens(text: str) -> int:
    """High for prose under any common tokenizer: three ASCII letters a token, and a token or more for other marks."""
    words = re.findall("[A-Za-z]+", text)
    others = re.sub("[A-Za-z]+| (?=[A-Za-z])", "", text)
    ascii_marks = len(others.encode("ascii", errors="ignore"))
    # A small vocabulary spells other scripts almost byte by byte.
    wide_bytes = len(others.encode(errors="replace")) - ascii_marks
    return sum(math.ceil(len(word) / 3) for word in words) + ascii_marks + math.ceil(0.8 * wide_bytes)


class EndpointVlm:
    def __init__(self, settings: VlmSettings, meter: Meter | None = None) -> None:
        self.settings = settings
        self._meter = meter
        self._base_url = _read_base_url(settings)
        self._key = _read_key(settings)
        require_price(settings)
        self._probed_at = -math.inf

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [estimate_tokens(text) for text in texts]

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        return _run(self._generate(requests))

    def check(self, probe: bool = True) -> None:
        """Raises SetupError unless the server is up and has the model. A probe proves the key, images and schemas."""
        _run(self._check(probe))

    async def _check(self, probe: bool) -> None:
        async with self._session() as session:
            try:
                self._check_listing(await self._send(session, "models"))
            except ChatError as error:
                # Not every server lists its models, so only silence is a verdict.
                if error.status == 0 or (error.status == 401 and not probe):
                    raise self._setup_error(error) from None
            # Some list them to anyone, so only a completion proves the key.
            if probe:
                await self._probe(session, self.settings.max_images)

    def _check_listing(self, listing: dict[str, Any]) -> None:
        entries = listing.get("data")
        if not isinstance(entries, list):
            return
        served = {str(entry.get("id")): entry for entry in entries if isinstance(entry, dict)}
        if self.settings.model not in served:
            names = ", ".join(get_close_matches(self.settings.model, served, n=5, cutoff=0)) or "none"
            raise SetupError(f"{self._base_url} does not serve {self.settings.model}. Set model to one of: {names}.")
        limit = served[self.settings.model].get("max_model_len")
        if isinstance(limit, int) and limit < self.settings.context_tokens:
            raise SetupError(
                f"{self._base_url} takes {limit} tokens, but context_tokens is {self.settings.context_tokens}. "
                "Lower that setting, or raise the server's --max-model-len."
            )

    async def _generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        slots, probing = asyncio.Semaphore(self.settings.concurrency), asyncio.Lock()

        async def answer(request: Request) -> Reply | ItemError:
            # The slot is held through waits and probes, so that a struggling server gets less traffic.
            async with slots:
                try:
                    return await self._complete(session, request)
                except ItemError as error:
                    return error
                except (OSError, ValueError) as error:
                    return ItemError("vlm_bad_image", str(error))
                except ChatError as error:
                    fault, failed_at = error, time.monotonic()
                if fault.status in _REMEDIES:
                    raise self._setup_error(fault)
                async with probing:
                    if self._probed_at < failed_at:
                        await self._probe(session, len(request.images))
                return _item_error(fault)

        try:
            async with self._session() as session, asyncio.TaskGroup() as group:
                tasks = [group.create_task(answer(request)) for request in requests]
        except* SetupError as errors:
            raise errors.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _probe(self, session: aiohttp.ClientSession, image_count: int) -> None:
        try:
            await self._complete(session, probe_request(image_count))
        except ChatError as error:
            raise self._setup_error(error) from None
        except ItemError:
            return  # The cap leaves nothing for a probe, nor for the requests that it would have stopped.
        self._probed_at = time.monotonic()

    async def _complete(self, session: aiohttp.ClientSession, request: Request) -> Reply:
        body = request_body(request, self.settings)
        read_tokens = estimate_tokens(request.text + json.dumps(request.schema))
        most = self.settings.micro_usd(
            read_tokens + len(request.images) * self.settings.image_tokens, request.max_tokens
        )

        async def attempt() -> Reply:
            if self._meter and not self._meter.take(most):
                raise ItemError(SPENDING_CAP, "spending.cap_usd leaves too little for this request", retryable=True)
            billed = most
            try:
                document = await self._send(session, "chat/completions", body)
                billed = self.settings.micro_usd(*used) if (used := read_usage(document)) else most
            except ChatError as error:
                # A request that timed out or broke off may have been billed. One that was refused was not.
                billed = 0 if 400 <= error.status < 500 else most
                raise
            finally:
                if self._meter:
                    self._meter.correct(most, billed)
            return read_reply(document)

        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, ChatError) and error.transient),
            stop=stop_after_attempt(self.settings.max_attempts),
            wait=_wait_s,
            reraise=True,
        )
        return await retrying(attempt)

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=aiohttp.ClientTimeout(total=self.settings.timeout_s, sock_connect=_CONNECT_TIMEOUT_S),
            connector=aiohttp.TCPConnector(limit=self.settings.concurrency),
        )

    async def _send(
        self, session: aiohttp.ClientSession, path: str, body: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        method, url = "GET" if body is None else "POST", f"{self._base_url}/{path}"
        try:
            async with session.request(method, url, json=body, allow_redirects=False) as response:
                text = await response.text("utf-8", errors="replace")
        except TimeoutError:
            raise ChatError(0, f"no answer in time (timeout_s is {self.settings.timeout_s:g})") from None
        except aiohttp.ClientError as error:
            raise ChatError(0, self._without_key(f"{type(error).__name__}: {error}")) from None
        return read_document(response.status, response.headers, self._without_key(text))

    def _without_key(self, text: str) -> str:
        """Servers echo the key in their errors. One as short as vLLM's customary `EMPTY` is a word, not a secret."""
        if len(self._key) < 8:
            return text
        for spelling in (self._key, json.dumps(self._key)[1:-1], self._key.replace("/", r"\/")):
            text = text.replace(spelling, "[key]")
        return text

    def _setup_error(self, error: ChatError) -> SetupError:
        if error.status in _REMEDIES:
            remedy = _REMEDIES[error.status]
        elif error.status == 403:
            remedy = "The key was refused, or may not use this model: check api_key_env and model."
        elif error.transient:
            remedy = "It is down or overloaded: start it, check base_url, or lower concurrency, then run again."
        else:
            remedy = "It refuses even a plain request: check extra_body, and that the model takes images and schemas."
        return SetupError(f"The VLM endpoint {self._base_url} failed for {self.settings.model} ({error}). {remedy}")


def _item_error(fault: ChatError) -> ItemError:
    if fault.transient:
        return ItemError("vlm_unavailable", str(fault), retryable=True)
    too_long = fault.status == 413 or means_too_long(str(fault))
    return ItemError("vlm_too_long" if too_long else "vlm_rejected", str(fault))


def _wait_s(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked_s = error.retry_after_s if isinstance(error, ChatError) else 0
    return max(_BACKOFF(state), min(asked_s, _MAX_WAIT_S))


def _run(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook's thread already runs a loop, and cannot run a second.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


def require_price(settings: VlmSettings) -> None:
    if settings.backend == "endpoint" and settings.api_key_env and settings.million_tokens_usd is None:
        raise SetupError(
            f"The endpoint for {settings.model} has a key, so it counts against spending.cap_usd and needs a price. "
            "Beside its api_key_env, set million_tokens_usd to what a million tokens cost, or to 0 for your own server."
        )


def _read_base_url(settings: VlmSettings) -> str:
    if settings.base_url is None:
        raise SetupError("The VLM backend 'endpoint' needs base_url, such as http://127.0.0.1:8000/v1.")
    return settings.base_url


def _read_key(settings: VlmSettings) -> str:
    if settings.api_key_env is None:
        return ""
    key = os.environ.get(settings.api_key_env, "").strip()
    if not key:
        raise SetupError(
            f"The variable {settings.api_key_env}, which api_key_env names, is not set. "
            "Export it here and on every node of the cluster."
        )
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"The variable {settings.api_key_env} holds characters that no key has. Set it again.")
    return key
