"""Reads the downloads in WARC files, going on after a record that is damaged."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime
from typing import IO, Any, NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from xpose_ray.errors import ItemError, StorageError
from xpose_ray.sources.files import is_url

SCAN_BYTES = 2**20
PAGE_TYPES = ("html", "pdf")
_GZIP = b"\x1f\x8b\x08"
# A record that was cut short runs on into the next.
_RECORD_START = re.compile(rb"WARC/1\.[01]\r\nWARC-")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,8}(?:;[^\r\n]*)? *\r\n")
_WITH_BODIES = WarcRecordType.response | WarcRecordType.resource | WarcRecordType.revisit
_NO_ORIGINAL = ItemError("original_not_in_archive", "it is a revisit of a page that another archive holds")


class Response(NamedTuple):
    url: str
    body: bytes | ItemError
    fetched_at: datetime | None = None


def responses(streams: Sequence[IO[bytes]], content_types: tuple[str, ...], max_mib: int) -> Iterator[Response]:
    """The successful ones of these types. Each damaged stretch gives one, with an error for its body.

    A revisit gives its original's body. That may be anywhere in the files, so they are then read a second time.
    """
    # Those whose original has not been found. One that may be of any type has no error to report.
    revisits: dict[int, Response] = {}
    waiting: dict[Hashable, list[int]] = defaultdict(list)

    def is_wanted(kind: str | None) -> bool:
        return any(wanted in (kind or "") for wanted in content_types)

    def first_pass(record: Any) -> Iterator[Response]:
        kind = _content_type(record)
        if record.record_type != WarcRecordType.revisit:
            yield from [_response(record, max_mib)] if is_wanted(kind) else ()
        elif is_wanted(kind) or kind == "":
            for key in _original_keys(record):
                waiting[key].append(len(revisits))
            revisits[len(revisits)] = Response(_url(record), _NO_ORIGINAL if kind else b"", record.record_date)

    def second_pass(record: Any) -> Iterator[Response]:
        numbers = {number for key in _own_keys(record) for number in waiting.get(key, ()) if number in revisits}
        if numbers and record.record_type != WarcRecordType.revisit and is_wanted(_content_type(record)):
            body = _response(record, max_mib).body
            yield from (revisits.pop(number)._replace(body=body) for number in sorted(numbers))

    for stream in streams:
        yield from _walk(stream, first_pass, reports_damage=True)
    for stream in streams if revisits else ():
        yield from _walk(stream, second_pass, reports_damage=False)
    yield from (revisit for revisit in revisits.values() if revisit.body)


def _walk(stream: IO[bytes], read: Callable[[Any], Iterator[Response]], reports_damage: bool) -> Iterator[Response]:
    stream.seek(0)
    marker = _GZIP if stream.read(3) == _GZIP else b"WARC/1."
    start: int | None = 0
    is_in_damage = False
    while start is not None:
        stream.seek(last := start)
        try:
            for record in ArchiveIterator(stream, record_types=_WITH_BODIES, parse_http=False):
                last, is_in_damage = max(record.stream_pos, last), False
                yield from read(record)
            return
        except StorageError:
            raise
        except (OSError, ValueError) as error:
            if reports_damage and not is_in_damage:
                why = f"it is not a whole WARC file, and is damaged after byte {last:,}: {error}"
                yield Response(f"byte {last}", ItemError("file_unreadable", why, retryable=True))
            start, is_in_damage = _next(marker, stream, last + 1), True


def _url(record: Any) -> str:
    return str(record.headers.get("WARC-Target-URI") or "").strip("<>")


def _content_type(record: Any) -> str | None:
    """None for a record that holds no successful download. Empty if a revisit leaves the type to its original."""
    is_revisit = record.record_type == WarcRecordType.revisit
    if record.record_type == WarcRecordType.resource:
        # Crawlers keep their logs and screenshots as resources too, under addresses of their own.
        return (record.headers.get("Content-Type") or "").lower() if is_url(_url(record)) else None
    if not (record.is_http and record.content_length):
        return "" if is_revisit else None
    record.parse_http(auto_decode="none", quirks_mode=True)
    is_successful = record.http_headers.status_code in ((200, 304) if is_revisit else (200,))
    return (record.http_content_type or "").lower() if is_successful else None


def _own_keys(record: Any) -> list[Hashable]:
    header = record.headers.get
    return [header("WARC-Record-ID"), header("WARC-Payload-Digest"), (_url(record), header("WARC-Date")), _url(record)]


def _original_keys(revisit: Any) -> list[Hashable]:
    """Crawlers name the original by its id, its digest, or its address and time. Failing those, the address will do."""
    header = revisit.headers.get
    url, day = (header("WARC-Refers-To-Target-URI") or _url(revisit)).strip("<>"), header("WARC-Refers-To-Date")
    return list(filter(None, [header("WARC-Refers-To"), header("WARC-Payload-Digest"), day and (url, day)])) or [url]


def _response(record: Any, max_mib: int) -> Response:
    url, limit = _url(record), max_mib * 2**20
    stated = min(record.content_length, limit)
    if len(stored := record.reader.read(limit + 1)) < stated or _RECORD_START.search(stored):
        raise ValueError("it ends in the middle of a record")
    try:
        body = _decoded(stored, record.http_headers or {}, limit) if len(stored) <= limit else stored
    except (OSError, ValueError) as error:
        return Response(url, ItemError("record_unreadable", str(error)))
    too_large = ItemError("too_large", f"over {max_mib} MiB")
    return Response(url, body if len(body) <= limit else too_large, record.record_date)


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
