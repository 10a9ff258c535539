"""How much may wait at once: posts, and the bytes of requests from when they begin to arrive."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile

from aiohttp import web

from xpose_ray.reviewing.service.messages import MAX_BODY_MIB
from xpose_ray.reviewing.service.parsing import too_large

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
            raise web.HTTPTooManyRequests(text="Too many posts are waiting.", headers=RETRY_AFTER)
        self.posts, self._bytes = self.posts + posts, self._bytes + size
        try:
            yield
        finally:
            self.posts, self._bytes = self.posts - posts, self._bytes - size

    async def read_body(self, request: web.Request) -> bytes:
        limit = MAX_BODY_MIB * 2**20
        if (request.content_length or 0) > limit:
            raise too_large()
        with ExitStack() as held, SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as body:
            # A body that is compressed or comes in chunks takes more room as it goes.
            held.enter_context(self.taken(taken := request.content_length or 0))
            try:
                async with asyncio.timeout(MAX_UPLOAD_S):
                    while chunk := await asyncio.wait_for(request.content.readany(), MAX_SILENCE_S):
                        if (size := body.tell() + len(chunk)) > limit:
                            raise too_large()
                        if size > taken:
                            held.close()
                            held.enter_context(self.taken(taken := size))
                        body.write(chunk)
            except (TimeoutError, ConnectionError, web.RequestPayloadError) as error:
                raise web.HTTPRequestTimeout(text="The request stopped before its end. Send it again.") from error
            body.seek(0)
            return body.read()
