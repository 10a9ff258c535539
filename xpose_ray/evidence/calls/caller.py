"""Makes a batch of calls at once, within the limiter's limits, and hands over each answer as it arrives."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import aiohttp

from xpose_ray.common.api_keys import redact
from xpose_ray.common.messenger import Messenger
from xpose_ray.common.retries import retry_after_s
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.calls.image_access import PresignedCopies, as_jpeg
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import message_of
from xpose_ray.evidence.search.service import CallError, Fault, Query, Request, Service
from xpose_ray.evidence.search.settings import Provider, SearchSettings

PASSING = (Fault.BUSY, Fault.UNAVAILABLE, Fault.UNREACHABLE)
PRESIGNED_IMAGE_BYTES = 4_000_000
CONNECT_TIMEOUT_S = 15
MAX_REPLY_BYTES = 32 * 2**20
MAX_DETAIL_CHARS = 300
REMEDIES = {
    Fault.BAD_KEY: "refused the key ({detail}). Check search.{service}.api_key_env and the variable that it names",
    Fault.NO_CREDIT: "has no credit left ({detail}). Add some",
    Fault.BAD_SETUP: "refuses to search ({detail}). Check search.{service}.base_url",
    Fault.UNREACHABLE: "cannot be reached ({detail}). Check the network and search.{service}.base_url",
}

Answer = list[Hit] | ItemError
# It is given a call's key and its answer.
Keep = Callable[[str, Answer], None]


class Call(NamedTuple):
    provider: Provider
    query: str
    """The text as it is sent, or the blob of an image."""
    image_url: str | None = None
    failed_before: bool = False


class Caller:
    def __init__(
        self,
        settings: SearchSettings,
        limiter: RateLimiter | Messenger,
        read_blob: Callable[[str], bytes],
        copies: PresignedCopies | None = None,
    ) -> None:
        self._retries, self._read_blob, self._copies = settings.calls, read_blob, copies
        self._limiter, self._is_interrupted = Messenger.to(limiter), False
        self._slots = {name: asyncio.Semaphore(service.concurrency) for name, service in settings.services().items()}

    def interrupt(self) -> None:
        """No more attempts begin."""
        self._is_interrupted = True

    async def call_all(self, calls: Mapping[str, Call], keep: Keep) -> None:
        """`keep` gets nothing for a call that the cap or a stop held back."""

        async def call_one(key: str, call: Call) -> None:
            # Held through the waits, so that a struggling service gets less traffic.
            async with self._slots[call.provider.service_name]:
                try:
                    await self._call(session, key, call, keep)
                except SetupError as error:
                    await self._limiter.call("stop", str(error))
                except OSError as error:
                    # No more is paid for replies that cannot be kept.
                    await self._limiter.call("stop", f"Cannot use the workspace: {error}")

        async with _open_session() as session:
            # One call's error must not cancel others, which are already paid for.
            ends = await asyncio.gather(*(call_one(*item) for item in calls.items()), return_exceptions=True)
        if reason := await self._limiter.call("stopped_by"):
            raise SetupError(reason)
        for error in filter(None, ends):
            raise error

    async def _call(self, session: aiohttp.ClientSession, key: str, call: Call, keep: Keep) -> None:
        provider, retries, api_key = call.provider, self._retries, call.provider.key()
        for number in range(1, retries.max_attempts + 1):
            async with AsyncExitStack() as cleanup:
                try:
                    query = await self._query(call, cleanup)
                except ItemError as error:
                    keep(key, error)
                    return
                if not await self._enter(key, provider):
                    return
                pause_s, answered_by = 0.0, ""
                try:
                    result = await _attempt(session, provider.service, query, api_key)
                    if not isinstance(result, CallError):
                        hits = [replace(hit, provider=provider.name, query=call.query) for hit in result]
                        # It waits if the workspace does, and then so does this call's slot.
                        await asyncio.to_thread(keep, key, hits)
                        answered_by = provider.name
                        return
                    if not provider.service.may_bill(result):
                        await self._limiter.call("refund", provider.name, provider.price_usd)
                    again = result.fault in PASSING and result.retry_after_s <= retries.max_pause_s
                    wait_s = retries.wait_s(number, result.retry_after_s) if again else 0
                    pause_s = wait_s if result.fault is Fault.BUSY or result.retry_after_s else 0
                    if not again or number == retries.max_attempts:
                        await self._fail(key, call, result, keep)
                        return
                finally:
                    await self._limiter.call("leave", key, provider.service_name, pause_s, answered_by)
            await asyncio.sleep(wait_s)

    async def _enter(self, key: str, provider: Provider) -> bool:
        request = (key, provider.service_name, provider.name, provider.price_usd)
        while not self._is_interrupted:
            if not (wait_s := await self._limiter.call("enter", *request)):
                return wait_s is not None
            await asyncio.sleep(wait_s)
        return False

    async def _query(self, call: Call, cleanup: AsyncExitStack) -> Query:
        """A presigned copy of the image lasts until `cleanup` is closed."""
        kind, max_bytes = call.provider.kind, call.provider.service.max_image_bytes
        if kind != "reverse":
            return Query(kind, text=call.query)
        if call.image_url:
            return Query(kind, image_url=call.image_url)
        jpeg = await asyncio.to_thread(lambda: as_jpeg(self._read_blob(call.query), max_bytes or PRESIGNED_IMAGE_BYTES))
        if self._copies and not max_bytes:
            name, url = await asyncio.to_thread(self._copies.add, jpeg)
            cleanup.push_async_callback(asyncio.to_thread, self._copies.delete, name)
            return Query(kind, image_url=url)
        return Query(kind, jpeg=jpeg)

    async def _fail(self, key: str, call: Call, error: CallError, keep: Keep) -> None:
        """If the fault is the service's and not the call's, the limiter stops before the slot goes to another call."""
        name, service = call.provider.name, call.provider.service_name
        most_failures = self._retries.max_failures_in_a_row
        if error.fault in REMEDIES:
            why = f"{REMEDIES[error.fault].format(detail=error.detail, service=service)}, then run again"
        elif error.fault in PASSING and error.retry_after_s > self._retries.max_pause_s:
            why = f"asks for a wait of {error.retry_after_s:,.0f} s ({error.detail}). Run again after that, "
            why += f"and consider lowering search.{service}.calls_per_minute"
        else:
            keep(key, ItemError(error.fault.value, error.detail, retryable=error.fault in PASSING))
            # Calls that always fail gather over the runs, and say nothing about the service.
            if call.failed_before or await self._limiter.call("count_failure", name) < most_failures:
                return
            why = f"failed {most_failures} calls in a row ({error.detail}). Check the service and search.{service}, "
            why += "then run again" if error.fault in PASSING else "then run again with --set run.retry_failed=true"
        await self._limiter.call("stop", f"{name} {why}: the answers so far are kept.")


def _open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": "xpose-ray"},
        timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S),
        connector=aiohttp.TCPConnector(limit=0),
        middlewares=[_never_resend],
    )


async def _never_resend(request: aiohttp.ClientRequest, handler: Any) -> aiohttp.ClientResponse:
    """When a connection drops, aiohttp would send a GET again by itself, with nothing reserved for it."""
    try:
        return await handler(request)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise CallError(Fault.UNREACHABLE, type(error).__name__) from None
    except aiohttp.ClientError as error:
        raise CallError(Fault.UNAVAILABLE, type(error).__name__) from None


async def _attempt(session: aiohttp.ClientSession, service: Service, query: Query, key: str) -> list[Hit] | CallError:
    """One attempt at one search. Nothing that comes out of here holds the key."""
    sender = _Sender(session, service)
    try:
        async with asyncio.timeout(service.timeout_s):
            return [_without_key(hit, key) for hit in await service.search(sender.send, query, key)]
    except CallError as error:
        failure = error
    except TimeoutError:
        failure = CallError(Fault.UNAVAILABLE, f"no answer in {service.timeout_s:g} s")
    except aiohttp.ClientError as error:
        # Only its name: the text holds the URL.
        failure = CallError(Fault.UNAVAILABLE, type(error).__name__)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        failure = CallError(Fault.UNKNOWN_REPLY, f"the reply has another shape ({type(error).__name__}: {error})")
    # A new error, without a traceback. Cut last, or half a key could stay.
    detail = " ".join(redact(failure.detail, key).split())[:MAX_DETAIL_CHARS]
    return CallError(failure.fault, "".join(filter(str.isprintable, detail)), failure.status, sender.retry_after_s)


class _Sender:
    def __init__(self, session: aiohttp.ClientSession, service: Service) -> None:
        self._session, self._service = session, service
        self.retry_after_s = 0.0

    async def send(self, request: Request) -> Any:
        async with self._session.request(
            "POST" if request.json or request.form else "GET",
            self._service.address + request.path,
            params=_given(request.params),
            headers=request.headers,
            json=_given(request.json) if request.json else None,
            data=_multipart(request.form) if request.form else None,
            # A redirect would carry the key to another host.
            allow_redirects=False,
        ) as response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise CallError(Fault.UNKNOWN_REPLY, f"the reply is over {MAX_REPLY_BYTES:,} bytes")
        self.retry_after_s = retry_after_s(response.headers.get("Retry-After", ""))
        text = body.decode(errors="replace")
        try:
            document = json.loads(text)
        except ValueError:
            if response.status == 200:
                raise CallError(Fault.UNKNOWN_REPLY, f"the reply is not JSON: {text}") from None
            document = None
        if response.status != 200:
            message = message_of(document) or text
            fault = self._service.fault(response.status, message)
            raise CallError(fault, f"HTTP {response.status}: {message}", response.status)
        return document


def _given(values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _multipart(fields: Any) -> aiohttp.FormData:
    form = aiohttp.FormData()
    for name, value in fields.items():
        if isinstance(value, bytes):
            form.add_field(name, value, filename="image.jpg", content_type="image/jpeg")
        else:
            form.add_field(name, value)
    return form


def _without_key(hit: Hit, key: str) -> Hit:
    texts: dict[str, Any] = {name: redact(value, key) for name, value in vars(hit).items() if isinstance(value, str)}
    return replace(hit, **texts)
