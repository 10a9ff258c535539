"""Reads pages, with their addresses and images, as browsers and crawlers save them."""

import email
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import unquote, urljoin

from trafilatura import load_html

from xpose_ray.errors import InputError, ItemError, StorageError
from xpose_ray.sources.files import File, Speller, TooLarge, is_url
from xpose_ray.sources.limits import MAX_IMAGE_MIB, MAX_PAGE_MIB
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.outages import naming_storage_faults

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


@dataclass(frozen=True)
class SavedPage:
    origin: str
    html: bytes = b""
    url: str | None = None
    images: dict[str, str] = field(default_factory=dict)
    """For each blob, how the page refers to it."""
    fetched_at: datetime | None = None
    error: ItemError | None = None


def page_too_large() -> ItemError:
    return ItemError("too_large", f"over {MAX_PAGE_MIB} MiB")


def read_saved(workspace: Workspace, file: File, root: File) -> Iterator[SavedPage]:
    """The file's pages. Their images are stored by then, and none is taken from outside `root`."""
    origin = posixpath.relpath(file.path, root.path)
    try:
        yield from READERS[file.suffix](workspace, file, root, origin)
    except TooLarge:
        yield SavedPage(origin, error=page_too_large())
    except InputError as error:
        yield SavedPage(origin, error=ItemError("file_unreadable", str(error), retryable=True))


def _read_html(workspace: Workspace, file: File, root: File, origin: str) -> Iterator[SavedPage]:
    html, speller = file.read(MAX_PAGE_MIB), Speller()
    url, references = _links(html)
    stem = posixpath.splitext(file.name)[0]
    named = [(file.parent / (stem + suffix), stem + suffix) for suffix in IMAGE_SUFFIXES]
    linked = [(file.parent / unquote(re.split("[?#]", ref)[0]), ref) for ref in references if "://" not in ref]
    candidates = [*named, *((speller.as_saved(image), ref) for image, ref in linked if root.holds(image))]
    found = ((image.read_if_fit(MAX_IMAGE_MIB), ref) for image, ref in candidates if image != file)
    yield SavedPage(origin, html, url, {workspace.put_blob(data): ref for data, ref in found if data})


def _read_mhtml(workspace: Workspace, file: File, root: File, origin: str) -> Iterator[SavedPage]:
    try:
        parts: list[Any] = list(email.message_from_bytes(file.read(MAX_PAGE_MIB)).walk())
    except RecursionError as error:
        raise InputError(f"{file.name} is nested too deeply.") from error
    if not (pages := [part for part in parts if part.get_content_type() == "text/html"]):
        raise InputError(f"{file.name} holds no page.")
    images = {_location(p): p.get_payload(decode=True) for p in parts if p.get_content_maintype() == "image"}
    html, location = pages[0].get_payload(decode=True), _location(pages[0])
    own_url, references = _links(html)
    used = {workspace.put_blob(data): ref for ref, data in _referred_to(images, location, references)}
    yield SavedPage(origin, html, location if is_url(location) else own_url, used)


def _location(part: Any) -> str:
    return "".join(str(part.get("Content-Location", "")).split())


def _read_warc(workspace: Workspace, file: File, root: File, origin: str) -> Iterator[SavedPage]:
    # Twice through, since a page's images come after it.
    images = {}
    with suppress(InputError):  # The second pass meets the same damage, after the pages before it.
        for url, body, _ in _warc_responses(file, "image/", MAX_IMAGE_MIB):
            if body:
                images[url] = workspace.put_blob(body)
    for url, html, fetched_at in _warc_responses(file, "html", MAX_PAGE_MIB):
        if html is None:
            yield SavedPage(f"{file.name}: {url}", error=page_too_large())
        else:
            used = {blob: reference for reference, blob in _referred_to(images, url, _links(html)[1])}
            yield SavedPage(f"{file.name}: {url}", html, url, used, fetched_at)


def _warc_responses(file: File, content_type: str, max_mib: int) -> Iterator[tuple[str, bytes | None, datetime | None]]:
    """A body over the limit is None."""
    from fastwarc.warc import ArchiveIterator, WarcRecordType

    try:
        with naming_storage_faults(), file.filesystem.open_input_file(file.path) as stream:
            for record in ArchiveIterator(stream, record_types=WarcRecordType.response, auto_decode="all"):
                if content_type in (record.http_content_type or "").lower() and record.http_headers.status_code == 200:
                    is_plain = not any(record.http_headers.get(f"{kind}-Encoding") for kind in ("Content", "Transfer"))
                    stated = min(record.content_length, max_mib * 2**20) if is_plain else 0
                    if len(body := record.reader.read(max_mib * 2**20 + 1)) < stated:
                        raise ValueError("it ends in the middle of a record")
                    url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
                    yield url, body if len(body) <= max_mib * 2**20 else None, record.record_date
    except StorageError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{file.name} is not a whole WARC file: {error}") from error


def _links(html: bytes) -> tuple[str | None, list[str]]:
    """The address that a page gives as its own, and the references to its images."""
    tree = load_html(html)
    if tree is None:
        return None, []
    saved_from = re.search(rb"saved from url=\(\d+\)(\S+)", html[:1024])
    own = tree.xpath('//link[@rel="canonical"]/@href') + tree.xpath('//meta[@property="og:url"]/@content')
    addresses = [saved_from[1].decode(errors="replace")] if saved_from else []
    addresses += [str(link).strip() for link in own]
    images = tree.xpath('//img/@src | //img/@data-src | //meta[@property="og:image"]/@content')
    references = [str(link).strip() for link in images]
    return next(filter(is_url, addresses), None), [link for link in references if not link.startswith("data:")]


def _referred_to(by_url: Mapping[str, Any], base: str, references: list[str]) -> Iterator[tuple[str, Any]]:
    for reference in references:
        with suppress(ValueError, KeyError):
            yield reference, by_url[urljoin(base, reference)]


READERS: dict[str, Callable[[Workspace, File, File, str], Iterator[SavedPage]]] = {
    **dict.fromkeys((".html", ".htm", ".xhtml", ".shtml"), _read_html),
    **dict.fromkeys((".mhtml", ".mht"), _read_mhtml),
    ".warc": _read_warc,
}
