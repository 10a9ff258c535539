"""Reads the responses in a WARC file, going on after a record that is damaged."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any, NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from xpose_ray.errors import ItemError, StorageError

SCAN_BYTES = 2**20
PAGE_TYPES = ("html", "pdf")
_GZIP = b"\x1f\x8b\x08"
# A record that was cut short runs on into the next.
_RECORD_START = re.compile(rb"WARC/1\.[01]\r\nWARC-")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,8}(?:;[^\r\n]*)? *\r\n")


class Response(NamedTuple):
    url: str
    body: bytes | ItemError
    fetched_at: datetime | None = None


def responses(stream: IO[bytes], content_types: tuple[str, ...], max_mib: int) -> Iterator[Response]:
    """The successful ones of these types. Each damaged stretch gives one, with an error for its body."""
    marker = _GZIP if stream.read(3) == _GZIP else b"WARC/1."
    start: int | None = 0
    is_in_damage = False
    while start is not None:
        stream.seek(last := start)
        try:
            for record in ArchiveIterator(stream, record_types=WarcRecordType.response, parse_http=False):
                last, is_in_damage = max(record.stream_pos, last), False
                yield from _response(record, content_types, max_mib)
            return
        except StorageError:
            raise
        except (OSError, ValueError) as error:
            if not is_in_damage:
                why = f"it is not a whole WARC file, and is damaged after byte {last:,}: {error}"
                yield Response(f"byte {last}", ItemError("file_unreadable", why, retryable=True))
            start, is_in_damage = _next(marker, stream, last + 1), True


def _response(record: Any, content_types: tuple[str, ...], max_mib: int) -> Iterator[Response]:
    if not record.is_http:
        return
    record.parse_http(auto_decode="none", quirks_mode=True)
    kind, limit = (record.http_content_type or "").lower(), max_mib * 2**20
    if record.http_headers.status_code != 200 or not any(wanted in kind for wanted in content_types):
        return
    url, stated = (record.headers.get("WARC-Target-URI") or "").strip("<>"), min(record.content_length, limit)
    if len(stored := record.reader.read(limit + 1)) < stated or _RECORD_START.search(stored):
        raise ValueError("it ends in the middle of a record")
    try:
        body = _decoded(stored, record.http_headers, limit) if len(stored) <= limit else stored
    except (OSError, ValueError) as error:
        yield Response(url, ItemError("record_unreadable", str(error)))
    else:
        yield Response(
            url, body if len(body) <= limit else ItemError("too_large", f"over {max_mib} MiB"), record.record_date
        )


def _decoded(stored: bytes, headers: Any, limit: int) -> bytes:
    """Some recorders store the body joined or unpacked, and keep the header that says that it is not."""
    is_chunked = headers.get("Transfer-Encoding") and _CHUNK_SIZE.match(stored)
    body = _undone(stored, "Transfer-Encoding: chunked", limit) if is_chunked else stored
    if (encoding := headers.get("Content-Encoding") or "identity") == "identity":
        return body
    try:
        return _undone(body, f"Content-Encoding: {encoding}", limit)
    except (OSError, ValueError):
        if body.startswith(_GZIP):
            raise
        return body


def _undone(body: bytes, header: str, limit: int) -> bytes:
    record: Any = WarcRecord()
    record.init_headers(record_type=WarcRecordType.response)
    record.is_http = True
    record.set_bytes_payload(f"HTTP/1.1 200 OK\r\n{header}\r\n\r\n".encode() + body)
    record.parse_http(auto_decode="all")
    return bytes(record.reader.read(limit + 1))


def _next(marker: bytes, stream: IO[bytes], start: int) -> int | None:
    while True:
        stream.seek(start)
        if (found := (block := stream.read(SCAN_BYTES)).find(marker)) >= 0:
            return start + found
        if len(block) < SCAN_BYTES:
            return None
        start += SCAN_BYTES - len(marker)
