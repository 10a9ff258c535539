"""How much may wait at once: posts, and the bytes of requests from when they begin to arrive."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from tempfile import SpooledTemporaryFile
from typing import Any

from aiohttp import web
from multidict import MultiMapping

from xpose_ray.reviewing.service.messages import MAX_BODY_MIB, too_large

MAX_BODY_BYTES = MAX_BODY_MIB * 2**20
MAX_WAITING_POSTS = 5000
MAX_WAITING_BYTES = 512 * 2**20
MAX_SILENCE_S, MAX_UPLOAD_S = 15, 300
# A larger body waits on the disk until it is whole.
MAX_BYTES_IN_MEMORY = 2**18
RETRY_AFTER = {"Retry-After": "10"}


class Room:
    """Only the server's event loop calls it."""

    def __init__(self) -> None:
        self.posts = self._bytes = 0

    @contextmanager
    def taken(self, size: int, posts: int = 0) -> Iterator[None]:
        """Each must leave as many bytes free as it takes, so that large requests cannot keep smaller ones out."""
        if self.posts + posts > MAX_WAITING_POSTS or self._bytes + 2 * size > MAX_WAITING_BYTES:
            raise web.HTTPTooManyRequests(text="Too many posts are waiting. Try again soon.", headers=RETRY_AFTER)
        self.posts, self._bytes = self.posts + posts, self._bytes + size
        try:
            yield
        finally:
            self.posts, self._bytes = self.posts - posts, self._bytes - size

    async def read_body(self, request: web.Request) -> bytes:
        with ExitStack() as held, SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as body:
            async with _arriving(request):
                # A body that is compressed or comes in chunks takes more room as it goes.
                held.enter_context(self.taken(taken := request.content_length or 0))
                while chunk := await asyncio.wait_for(request.content.readany(), MAX_SILENCE_S):
                    if (size := body.tell() + len(chunk)) > MAX_BODY_BYTES:
                        raise too_large()
                    if size > taken:
                        held.close()
                        held.enter_context(self.taken(taken := size))
                    body.write(chunk)
            body.seek(0)
            return body.read()

    async def read_form(self, request: web.Request) -> MultiMapping[Any]:
        """Its files wait on the disk."""
        async with _arriving(request):
            with self.taken(request.content_length or MAX_BODY_BYTES):
                return await request.post()


@asynccontextmanager
async def _arriving(request: web.Request) -> AsyncIterator[None]:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large()
    try:
        async with asyncio.timeout(MAX_UPLOAD_S):
            yield
    except (TimeoutError, ConnectionError, web.RequestPayloadError) as error:
        raise web.HTTPRequestTimeout(text="The request stopped before its end. Send it again.") from error
