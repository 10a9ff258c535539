"""`import pages`: HTML files, WARC files and tables, into the library that the `local` provider searches."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice
from urllib.parse import unquote, urljoin

from trafilatura import load_html

from xpose_ray.config import Config
from xpose_ray.errors import InputError, ItemError, StorageError
from xpose_ray.evidence.extract import EXTRACTION_VERSION, page_row
from xpose_ray.evidence.extractor import Extractor
from xpose_ray.images import perceptual_hash
from xpose_ray.sources.cells import as_text, filled, read_times
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import ImageStore, is_url
from xpose_ray.sources.posts import IMAGE_COLUMN, image_sources
from xpose_ray.sources.tables import TABLE_SUFFIXES, Columns, Record, read_table
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.outages import naming_storage_faults
from xpose_ray.workspace.units import Outcome, Row

HTML_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
UNREAD_DOCUMENTS = (".pdf", ".mht", ".mhtml", ".webarchive", ".doc", ".docx", ".odt", ".rtf", ".md", ".txt", ".csv")
PAGES_AT_ONCE = 64
COLUMNS = Columns(
    {
        "url": ("url", "link", "page_url"),
        "text": ("text", "body", "content", "article", "article_text"),
        "title": ("title", "headline"),
        "published_at": ("published_at", "date", "published"),
        "image": IMAGE_COLUMN,
    },
    required=("url", "text"),
)


@dataclass(frozen=True)
class SavedHtml:
    origin: str
    html: bytes
    url: str | None
    images: dict[str, str] = field(default_factory=dict)
    """For each blob, how the page refers to it."""
    fetched_at: datetime | None = None


def import_pages(importer: Importer, sources: Sequence[File], config: Config) -> None:
    readers: list[Iterator[SavedHtml]] = []
    tables = []
    for source in sources:
        if source.is_file() and source.suffix not in (*HTML_SUFFIXES, ".warc"):
            if source.suffix not in TABLE_SUFFIXES:
                raise InputError(f"{source.name} is not HTML, WARC or a table. Save the page as HTML.")
            records = read_table(source, COLUMNS, config.imports)
            tables.append((source, records, read_times(records, "published_at", config.imports.day_first)))
            continue
        root = source if source.is_folder() else source.parent
        everything = source.files() if root is source else [source]
        files = [file for file in everything if file.suffix in (*HTML_SUFFIXES, ".warc")]
        for file in everything:
            if file.suffix in UNREAD_DOCUMENTS:
                importer.report.problems["not_html_so_passed_over"].append(file.name)
        if not files:
            raise InputError(f"{source.path} holds no HTML or WARC file. To import a table, name the file itself.")
        readers += [(_read_warc if f.suffix == ".warc" else _read_html)(importer.workspace, f, root) for f in files]
    for file, records, times in tables:
        _add_table(importer, file, records, times)
    _add_html(importer, chain.from_iterable(readers), config)


def _add_table(importer: Importer, file: File, records: Sequence[Record], times: Sequence[datetime | None]) -> None:
    images = ImageStore(importer.workspace, file.parent)
    for record, published_at in zip(records, times, strict=True):
        url, title, text = (as_text(filled(record, name)) for name in ("url", "title", "text"))
        sources = image_sources(filled(record, "image"))
        results = [images.store(sources)[source] for source in sources]
        row = {
            **page_row(url or None, title, re.sub(r"\r\n?", "\n", text), "full"),
            **_image_columns(importer.workspace, [blob for blob in results if isinstance(blob, str)]),
            "published_at": published_at,
            "date_source": "import" if published_at else None,
        }
        errors = [error for error in results if isinstance(error, ItemError)]
        # As with HTML, each version of a page is kept: quotes may already rest on the old one.
        unit = importer.unit("pages", [row["page_id"], row["images"]], url or record.where, row)
        outcome = Outcome("ok", rows={"pages": [{**row, "imported_from": file.name}]}, errors=errors)
        importer.publish(unit, outcome if text else Outcome.empty("no_text"))


def _add_html(importer: Importer, pages: Iterator[SavedHtml], config: Config) -> None:
    workspace = importer.workspace

    def extract(page: SavedHtml) -> Outcome:
        try:
            if len(page.html) > config.fetch.max_page_mib * 2**20:
                raise ItemError("too_large", "over fetch.max_page_mib", retryable=True)
            article = extractor.extract(page.html, page.url)
        except ItemError as error:
            return Outcome.failed(error)
        if article.dropped:
            return Outcome.empty(article.dropped)
        row = {
            **article.page_row(page.url),
            **_image_columns(workspace, list(page.images)),
            "imported_from": page.origin,
        }
        row["image_sources"] = [page.images[blob] for blob in row["images"]]
        fetch = {"url": page.url, "final_url": page.url, "fetched_at": page.fetched_at, "page_id": row["page_id"]}
        return Outcome.ok(pages=[row], fetches=[{**fetch, "html": workspace.put_html(page.html)}])

    limits = [config.fetch.max_page_mib, config.fetch.extract_timeout_s]
    with (
        closing(Extractor(config.fetch.extract_timeout_s)) as extractor,
        ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads,
    ):
        while batch := list(islice(pages, PAGES_AT_ONCE)):
            identified = [
                (
                    importer.unit(
                        "pages", [p.url, content_id(p.html)], p.origin, [EXTRACTION_VERSION, limits, p.images]
                    ),
                    p,
                )
                for p in batch
            ]
            new = [(unit, page) for unit, page in identified if not importer.is_unchanged(unit)]
            for (unit, _), outcome in zip(new, threads.map(extract, [page for _, page in new]), strict=True):
                importer.publish(unit, outcome)


def _image_columns(workspace: Workspace, blobs: Sequence[str]) -> Row:
    hashes = {}
    for blob in blobs:
        # Pages are full of spacers and vector icons, which are no loss.
        with suppress(ItemError):
            hashes[blob] = perceptual_hash(workspace.read_blob(blob))
    return {"images": list(hashes), "image_hashes": list(hashes.values())}


def _links(html: bytes) -> tuple[str | None, list[str]]:
    """The address that a page gives as its own, and the references to its images."""
    tree = load_html(html)
    if tree is None:
        return None, []
    saved_from = re.search(rb"saved from url=\(\d+\)(\S+)", html[:1024])
    own = tree.xpath('//link[@rel="canonical"]/@href') + tree.xpath('//meta[@property="og:url"]/@content')
    addresses = [saved_from[1].decode(errors="replace")] if saved_from else [str(link).strip() for link in own]
    images = tree.xpath('//img/@src | //img/@data-src | //meta[@property="og:image"]/@content')
    return next(filter(is_url, addresses), None), [str(link).strip() for link in images]


def _read_html(workspace: Workspace, file: File, root: File) -> Iterator[SavedHtml]:
    html = file.read()
    url, references = _links(html)
    stem = posixpath.splitext(file.name)[0]
    names = {stem + suffix: stem + suffix for suffix in IMAGE_SUFFIXES}
    names |= {unquote(re.split("[?#]", reference)[0]): reference for reference in references}
    candidates = [(file.parent / name, reference) for name, reference in names.items()]
    images = {workspace.put_blob(i.read()): ref for i, ref in candidates if root.holds(i) and i.is_file() and i != file}
    yield SavedHtml(posixpath.relpath(file.path, root.path), html, url, images)


def _read_warc(workspace: Workspace, file: File, root: File) -> Iterator[SavedHtml]:
    # Twice through, since a page's images come after it.
    images = {url: workspace.put_blob(body) for url, body, _ in _warc_responses(file, "image/")}
    for url, html, fetched_at in _warc_responses(file, "html"):
        blobs = {}
        for reference in _links(html)[1]:
            with suppress(ValueError, KeyError):
                blobs[images[urljoin(url, reference)]] = reference
        yield SavedHtml(f"{file.name}: {url}", html, url, blobs, fetched_at)


def _warc_responses(file: File, content_type: str) -> Iterator[tuple[str, bytes, datetime | None]]:
    from fastwarc.warc import ArchiveIterator, WarcRecordType

    try:
        with naming_storage_faults(), file.filesystem.open_input_file(file.path) as stream:
            for record in ArchiveIterator(stream, record_types=WarcRecordType.response, auto_decode="all"):
                if content_type in (record.http_content_type or "").lower() and record.http_headers.status_code == 200:
                    yield record.headers["WARC-Target-URI"].strip("<>"), record.reader.read(), record.record_date
    except StorageError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{file.name} is not a whole WARC file: {error}") from error
