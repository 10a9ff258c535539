"""One attempt at one search, over HTTP. Nothing that comes out of here holds the key."""

import asyncio
import json
from dataclasses import replace
from typing import Any

import aiohttp

from xpose_ray.common.api_keys import redact
from xpose_ray.common.retries import retry_after_s
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import message_of
from xpose_ray.evidence.search.service import CallError, Fault, Query, Request, Service

CONNECT_TIMEOUT_S = 15
MAX_REPLY_BYTES = 32 * 2**20
MAX_DETAIL_CHARS = 300


def open_session() -> aiohttp.ClientSession:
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


async def attempt(session: aiohttp.ClientSession, service: Service, query: Query, key: str) -> list[Hit] | CallError:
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
