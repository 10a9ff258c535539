"""Downloads URLs that strangers chose, within limits on size, time and address."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver

from xpose_ray.errors import ItemError
from xpose_ray.evidence.fetch_settings import FetchSettings

USER_AGENT = "xpose-ray/0.1 (evidence for fact-checking)"
MAX_REDIRECTS = 5


@dataclass(frozen=True)
class Download:
    final_url: str
    status: int | None = None
    body: bytes = b""
    content_type: str = ""
    charset: str | None = None
    error: ItemError | None = None


def download_all(
    urls: Sequence[str], settings: FetchSettings, resolver: AbstractResolver | None = None
) -> list[Download]:
    async def run() -> list[Download]:
        connector = aiohttp.TCPConnector(
            resolver=resolver, socket_factory=None if settings.allow_private_addresses else _public_socket
        )
        slots = asyncio.Semaphore(settings.concurrency)
        timeout = aiohttp.ClientTimeout(total=settings.timeout_s)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout, headers={"User-Agent": USER_AGENT}) as s:
            return await asyncio.gather(*(_download(s, slots, url, int(settings.max_page_mib * 2**20)) for url in urls))

    return asyncio.run(run())


def _public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Called for each connection, after resolving, so neither a redirect nor a DNS answer gets round it."""
    family, kind, protocol, _, (host, *_) = address
    if not ipaddress.ip_address(host).is_global:
        raise ItemError("private_address", "set fetch.allow_private_addresses to allow it")
    return socket.socket(family, kind, protocol)


async def _download(session: aiohttp.ClientSession, slots: asyncio.Semaphore, url: str, max_bytes: int) -> Download:
    final_url, status = url, None
    try:
        async with slots, session.get(url, max_redirects=MAX_REDIRECTS) as response:
            final_url, status = str(response.url), response.status
            if status >= 300:
                raise ItemError(f"http_{status}", retryable=status in (408, 429) or status >= 500)
            body = bytearray()
            async for chunk in response.content.iter_chunked(2**16):
                body += chunk
                if len(body) > max_bytes:
                    raise ItemError("too_large", f"over {max_bytes} bytes")
            return Download(final_url, status, bytes(body), response.content_type, response.charset)
    except ItemError as error:
        return Download(final_url, status, error=error)
    except TimeoutError:
        return Download(final_url, status, error=ItemError("timeout", retryable=True))
    except aiohttp.TooManyRedirects:
        return Download(final_url, status, error=ItemError("too_many_redirects"))
    except (aiohttp.NonHttpUrlClientError, ValueError):
        return Download(final_url, status, error=ItemError("bad_url"))
    except aiohttp.ClientError as error:
        return Download(final_url, status, error=ItemError("connection_failed", type(error).__name__, retryable=True))
