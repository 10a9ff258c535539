"""Requests within limits on size, time and address. The crawler adds robots.txt and each host's pace."""

import asyncio
import socket
import uuid
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from pathlib import Path
from typing import TypeVar

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from xpose_ray.common.event_loop import gather
from xpose_ray.common.retries import is_transient, retry_after_s
from xpose_ray.errors import ItemError
from xpose_ray.web.settings import FetchSettings

PRODUCT_TOKEN = "xpose-ray"
USER_AGENT = f"{PRODUCT_TOKEN} (evidence for fact-checking)"
REDIRECTS = (301, 302, 303, 307, 308)

T = TypeVar("T")

_new_session = partial(aiohttp.ClientSession, headers={"User-Agent": USER_AGENT}, max_field_size=2**16)

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")


@dataclass(frozen=True)
class Download:
    final_url: str
    status: int | None = None
    body: bytes = b""
    content_type: str = ""
    charset: str | None = None
    error: ItemError | None = None
    location: URL | None = None
    """Where a redirect points."""
    retry_after_s: float = 0
    excluded: str | None = None
    """Why `final_url` was not asked for: a redirect led to a source that is left out."""
    refresh: str | None = None
    """The `Refresh` header."""

    def saved_in(self, folder: Path) -> Path | ItemError:
        if self.error:
            return self.error
        (file := folder / uuid.uuid4().hex).write_bytes(self.body)
        return file


@dataclass(frozen=True)
class Wanted:
    """Which bodies to read, and how much of them."""

    max_bytes: int
    content_types: Collection[str] | None = None
    truncate: bool = False


def web_url(url: str, base: URL | None = None) -> URL:
    """Raises ItemError unless it is an http or https URL."""
    with suppress(ValueError):
        parsed = base.join(URL(url.strip())) if base else URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and parsed.port:
            return parsed.with_fragment(None)
    raise ItemError("bad_url", "not an http or https URL")


def open_session(settings: FetchSettings, resolver: AbstractResolver | None = None) -> aiohttp.ClientSession:
    guard = None if settings.allow_private_addresses else _public_socket
    # No limit here, where waiting for a connection would count against the request's time.
    connector = aiohttp.TCPConnector(limit=0, resolver=resolver, socket_factory=guard)
    timeout = aiohttp.ClientTimeout(total=settings.timeout_s)
    return _new_session(connector=connector, timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())


async def follow(
    session: aiohttp.ClientSession,
    start: str,
    max_redirects: int,
    get: Callable[[aiohttp.ClientSession, URL], Awaitable[Download]],
) -> Download:
    """Calls `get` for each hop, in a session that has its own cookies but shares the connections and their guard."""
    try:
        url = web_url(start)
    except ItemError as error:
        return Download(start, error=error)
    # Without `unsafe`, a host that is named by its address could set no cookie.
    jar = aiohttp.CookieJar(unsafe=True, quote_cookie=False)
    chain = _new_session(connector=session.connector, connector_owner=False, timeout=session.timeout, cookie_jar=jar)
    async with chain:
        for _ in range(max_redirects + 1):
            got = await get(chain, url)
            if got.location is None:
                return got
            url = got.location
    return Download(got.final_url, got.status, error=ItemError("too_many_redirects"))


async def request(session: aiohttp.ClientSession, url: URL, wanted: Wanted) -> Download:
    """Follows no redirect. A fault is the result's `error`."""
    got = Download(str(url))
    try:
        async with session.get(url, allow_redirects=False) as response:
            status, headers = response.status, response.headers
            # Stray bytes in a header arrive as surrogates, which no table can hold.
            charset = response.charset if (response.charset or "").isascii() else None
            got = Download(str(url), status, b"", response.content_type, charset, refresh=headers.get("Refresh"))
            if status in REDIRECTS and "Location" in headers:
                return replace(got, location=web_url(headers["Location"], url))
            if status >= 300:
                error = ItemError(f"http_{status}", retryable=is_transient(status))
                return replace(got, error=error, retry_after_s=retry_after_s(headers.get("Retry-After", "")))
            if wanted.content_types is None or response.content_type in wanted.content_types:
                return replace(got, body=await _read(response, wanted))
            return got
    except ItemError as error:
        return replace(got, error=error)
    except TimeoutError:
        return replace(got, error=ItemError("timeout", retryable=True))
    except aiohttp.ClientConnectorCertificateError:
        return replace(got, error=ItemError("bad_certificate"))
    except ValueError:
        return replace(got, error=ItemError("bad_url"))
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        return replace(got, error=ItemError("connection_failed", type(error).__name__, retryable=True))


async def _read(response: aiohttp.ClientResponse, wanted: Wanted) -> bytes:
    too_large = ItemError("too_large", f"over {wanted.max_bytes} bytes")
    if (response.content_length or 0) > wanted.max_bytes and not wanted.truncate:
        raise too_large
    body = bytearray()
    # The chunks come decompressed, a few at a time.
    async for chunk in response.content.iter_chunked(2**16):
        body += chunk
        if len(body) > wanted.max_bytes:
            if not wanted.truncate:
                raise too_large
            # Whole lines only: half a rule of a robots.txt would say something else.
            return bytes(body[: body.rfind(b"\n", 0, wanted.max_bytes) + 1])
    return bytes(body)


async def download_each(urls: Sequence[str], settings: FetchSettings, keep: Callable[[Download], T]) -> list[T]:
    """For the images that a table names: with the address guard, but no robots.txt, gaps or retries.

    `keep` gets each as it ends, so that their bodies need not all be in memory.
    """
    wanted, slots = Wanted(int(settings.max_page_mib * 2**20)), asyncio.Semaphore(settings.concurrency)

    async def kept(url: str) -> T:
        async with slots:
            return keep(await follow(session, url, settings.max_redirects, partial(request, wanted=wanted)))

    async with open_session(settings) as session:
        return await gather(map(kept, urls))


def is_public(host: str) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged by that."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        if inner is None:
            return address in _GLOBAL_UNICAST and address.is_global
        address = inner
    return address.is_global and not address.is_multicast


def _public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Keeps strangers' URLs off this network. It runs after resolving, so no redirect or DNS answer gets round it."""
    family, kind, protocol, _, (host, *_) = address
    if not is_public(str(host)):
        raise ItemError("private_address", "set fetch.allow_private_addresses to allow it")
    return socket.socket(family, kind, protocol)
