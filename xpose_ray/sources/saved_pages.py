"""Reads pages, with their addresses and images, as browsers and crawlers save them."""

import binascii
import email
import posixpath
import re
import zipfile
import zlib
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import IO, Any
from urllib.parse import unquote, urljoin

from trafilatura import load_html

from xpose_ray.errors import InputError, ItemError
from xpose_ray.evidence.captions.pictures import MIN_EMBEDDED_CHARS, embedded_name, page_pictures
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File, Speller, TooLarge, is_url
from xpose_ray.sources.limits import MAX_IMAGE_MIB, MAX_PAGE_MIB
from xpose_ray.web.extract import is_pdf
from xpose_ray.web.fact_checks import with_scheme
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.outages import naming_storage_faults

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_SAVED_FROM = re.compile(rb"(?:saved from url=\(\d+\)|Page saved with SingleFile\s+url: )(\S+)")
# A picture that leads to another story changes after the page was published, and would make a new photo look old.
_TEASERS = """//aside | //nav | //footer | //a[.//img][not(ancestor::figure)][@href and not(starts-with(@href, "#"))]
    [not(contains(@href, ".jp") or contains(@href, ".png") or contains(@href, ".webp"))]"""
_EMBEDDED_IMAGE = re.compile(
    rb"data:image/(?:jpe?g|png|webp|gif|avif);base64,([A-Za-z0-9+/=]{%d,})" % MIN_EMBEDDED_CHARS
)
# A damaged directory may point outside the file, or mark a member as encrypted.
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OverflowError)


@dataclass(frozen=True)
class SavedPage:
    origin: str
    html: bytes = b""
    url: str | None = None
    images: dict[str, str] = field(default_factory=dict)
    """For each blob, how the page refers to it."""
    fetched_at: datetime | None = None
    saved_at: datetime | None = None
    error: ItemError | None = None
    dates: dict[str, Any] = field(default_factory=dict)
    """The columns of those that the user gave, which stand in place of the page's own."""


def read_saved(workspace: Workspace, file: File, root: File) -> Iterator[SavedPage]:
    """The file's pages. Their images are stored by then, and none is taken from outside `root`."""
    origin = posixpath.relpath(file.path, root.path)
    try:
        saved_at = file.written_at
        yield from (replace(page, saved_at=saved_at) for page in READERS[file.suffix](workspace, file, root, origin))
    except TooLarge:
        yield SavedPage(origin, error=ItemError("too_large", f"over {MAX_PAGE_MIB} MiB"))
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
    images = _embedded(workspace, html, references) | {workspace.put_blob(data): ref for data, ref in found if data}
    yield SavedPage(origin, html, url, images)


def _read_mhtml(workspace: Workspace, file: File, root: File, origin: str) -> Iterator[SavedPage]:
    with refusing(f"{file.name} is nested too deeply", RecursionError):
        parts: list[Any] = list(email.message_from_bytes(file.read(MAX_PAGE_MIB)).walk())
    if not (pages := [part for part in parts if part.get_content_type() == "text/html"]):
        raise InputError(f"{file.name} holds no page.")
    images = {_address(_location(p)): p.get_payload(decode=True) for p in parts if p.get_content_maintype() == "image"}
    html, location = pages[0].get_payload(decode=True), _location(pages[0])
    own_url, references = _links(html)
    used = {workspace.put_blob(data): ref for ref, data in _referred_to(images, location, references)}
    yield SavedPage(origin, html, location if is_url(location) else own_url, used)


def _location(part: Any) -> str:
    return "".join(str(part.get("Content-Location", "")).split())


def _read_pdf(workspace: Workspace, file: File, root: File, origin: str) -> Iterator[SavedPage]:
    yield SavedPage(origin, file.read(MAX_PAGE_MIB))


def _read_archive(workspace: Workspace, file: File, root: File, origin: str) -> Iterator[SavedPage]:
    with naming_storage_faults(), file.filesystem.open_input_file(file.path) as stream:
        if file.suffix == ".warc":
            yield from _archived_pages(workspace, [stream], file.name)
            return
        with refusing(f"{file.name} is not a whole WACZ file", *_ZIP_DAMAGE):
            archive = zipfile.ZipFile(stream)
            if not (warcs := [archive.open(n) for n in archive.namelist() if n.endswith((".warc", ".warc.gz"))]):
                raise InputError(f"{file.name} holds no WARC file.")
            yield from _archived_pages(workspace, warcs, file.name)


def _archived_pages(workspace: Workspace, warcs: Sequence[IO[bytes]], name: str) -> Iterator[SavedPage]:
    from xpose_ray.sources.warc import PAGE_TYPES, responses

    # Twice through, since a page's images come after it.
    found = responses(warcs, ("image/",), MAX_IMAGE_MIB)
    images = {_address(url): workspace.put_blob(body) for url, body, _ in found if isinstance(body, bytes) and body}
    for url, body, fetched_at in responses(warcs, PAGE_TYPES, MAX_PAGE_MIB):
        if isinstance(body, ItemError):
            yield SavedPage(f"{name}: {url}", error=body)
        else:
            used = {blob: reference for reference, blob in _referred_to(images, url, _links(body)[1])}
            yield SavedPage(f"{name}: {url}", body, url, used, fetched_at)


def _links(html: bytes) -> tuple[str | None, list[str]]:
    """The address that a page gives as its own, and the references to its images."""
    if (tree := None if is_pdf(html) else load_html(html)) is None:
        return None, []
    saved_from = _SAVED_FROM.search(html[:4096])
    own = tree.xpath('//link[@rel="canonical"]/@href') + tree.xpath('//meta[@property="og:url"]/@content')
    addresses = [saved_from[1].decode(errors="replace")] if saved_from else []
    addresses += [with_scheme(str(link)) for link in own]
    _drop_teasers(tree)
    # A saved copy's own files are named as they stand, whatever the page gives as its base.
    plain = [str(link).strip() for link in tree.xpath("//img/@src")]
    references = dict.fromkeys([*plain, *(url for picture in page_pictures(tree, None) for url in picture.urls)])
    return next(filter(is_url, addresses), None), [link for link in references if not link.startswith("data:")]


def story_photos(html: bytes, url: str | None) -> list[str]:
    """One address for each photo, from which to download it."""
    if (tree := None if is_pdf(html) else load_html(html)) is None:
        return []
    _drop_teasers(tree)
    return list(dict.fromkeys(filter(is_url, (picture.photo_url or "" for picture in page_pictures(tree, url)))))


def _drop_teasers(tree: Any) -> None:
    for teaser in tree.xpath(_TEASERS):
        teaser.drop_tree()


def _embedded(workspace: Workspace, html: bytes, references: Sequence[str]) -> dict[str, str]:
    """The images that are written into the page, as SingleFile does with all of them."""
    images = {}
    for found in _EMBEDDED_IMAGE.finditer(html):
        name = embedded_name(found[0].decode())
        with suppress(binascii.Error):
            if any(reference.endswith(name) for reference in references):
                images[workspace.put_blob(b64decode(found[1]))] = name
    return images


def _address(url: str) -> str:
    """A page and a recorder may write one address with and without percent-encoding, or its scheme."""
    return unquote(url.partition("#")[0]).split("://")[-1]


def _referred_to(by_address: Mapping[str, Any], base: str, references: list[str]) -> Iterator[tuple[str, Any]]:
    for reference in references:
        with suppress(ValueError, KeyError):
            yield reference, by_address[_address(urljoin(base, reference))]


READERS: dict[str, Callable[[Workspace, File, File, str], Iterator[SavedPage]]] = {
    **dict.fromkeys((".html", ".htm", ".xhtml", ".shtml"), _read_html),
    **dict.fromkeys((".mhtml", ".mht"), _read_mhtml),
    **dict.fromkeys((".warc", ".wacz"), _read_archive),
    ".pdf": _read_pdf,
}
