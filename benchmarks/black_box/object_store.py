"""As much of S3 as pyarrow needs for a workspace, in memory. moto would take the CPU that the build needs."""

import asyncio
import time
from bisect import bisect_left, insort
from collections import Counter
from email.utils import formatdate
from typing import NamedTuple
from xml.sax.saxutils import escape

from aiohttp import web

from benchmarks.black_box.serving import serve

MAX_OBJECT_BYTES = 2**28
# It sorts after any character of a key.
_LAST = chr(0x10FFFF)


class _Object(NamedTuple):
    data: bytes
    modified_at: float


class ObjectStore:
    """Every bucket exists, and all of them hold the same objects."""

    def __init__(self) -> None:
        self.delay_s = 0.0
        """What is added to each request."""
        self.requests: Counter[str] = Counter()
        """By HTTP method."""
        self._objects: dict[str, _Object] = {}
        self._keys: list[str] = []
        app = web.Application(client_max_size=MAX_OBJECT_BYTES)
        app.router.add_route("*", "/{path:.*}", self._answer)
        (url,) = serve(app)
        # With all of these given, a client asks neither AWS nor a metadata address for anything.
        self.environment = {
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), url),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "only-for-benchmarks"),
        }

    async def _answer(self, request: web.Request) -> web.Response:
        self.requests[request.method] += 1
        body, key = await request.read(), request.match_info["path"].partition("/")[2]
        await asyncio.sleep(self.delay_s)
        if request.method in ("GET", "HEAD"):
            return self._get(request, key) if key else self._list(request)
        if request.method == "PUT":
            if key not in self._objects:
                insort(self._keys, key)
            is_chunked = "aws-chunked" in request.headers.get("Content-Encoding", "")
            self._objects[key] = _Object(_unchunked(body) if is_chunked else body, time.time())
            return web.Response(headers={"ETag": '"0"'})
        if request.method == "DELETE":
            if self._objects.pop(key, None):
                del self._keys[bisect_left(self._keys, key)]
            return web.Response(status=204)
        return _error(400, "NotImplemented")

    def _get(self, request: web.Request, key: str) -> web.Response:
        if key not in self._objects:
            return _error(404, "NoSuchKey")
        data, modified_at = self._objects[key]
        headers = {"Last-Modified": formatdate(modified_at, usegmt=True), "Content-Length": str(len(data))}
        if "Range" not in request.headers:
            return web.Response(body=data, headers=headers)
        start, stop, _ = request.http_range.indices(len(data))
        headers |= {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}", "Content-Length": str(stop - start)}
        return web.Response(status=206, body=data[start:stop], headers=headers)

    def _list(self, request: web.Request) -> web.Response:
        prefix, delimiter = request.query.get("prefix", ""), request.query.get("delimiter")
        most, entries = int(request.query.get("max-keys", 1000)), list[str]()
        position = bisect_left(self._keys, request.query.get("continuation-token", prefix))
        end = bisect_left(self._keys, prefix + _LAST)
        while position < end and len(entries) < most:
            key = self._keys[position]
            if delimiter and (found := key.find(delimiter, len(prefix))) >= 0:
                folder = key[: found + len(delimiter)]
                entries.append(f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>")
                position = bisect_left(self._keys, folder + _LAST)
            else:
                data, modified_at = self._objects[key]
                modified = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(modified_at))
                facts = f"<Key>{escape(key)}</Key><Size>{len(data)}</Size><LastModified>{modified}</LastModified>"
                entries.append(f"<Contents>{facts}</Contents>")
                position += 1
        head = f"<KeyCount>{len(entries)}</KeyCount><IsTruncated>{str(position < end).lower()}</IsTruncated>"
        if position < end:
            head += f"<NextContinuationToken>{escape(self._keys[position])}</NextContinuationToken>"
        return _xml(200, f"<ListBucketResult>{head}{''.join(entries)}</ListBucketResult>")


def _unchunked(body: bytes) -> bytes:
    """A client that sends a checksum after the data puts a line with its size before each piece."""
    pieces, start = [], 0
    while size := int(body[start : (end := body.index(b"\r\n", start))].partition(b";")[0], 16):
        pieces.append(body[end + 2 : end + 2 + size])
        start = end + size + 4
    return b"".join(pieces)


def _error(status: int, code: str) -> web.Response:
    return _xml(status, f"<Error><Code>{code}</Code></Error>")


def _xml(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, content_type="application/xml")
