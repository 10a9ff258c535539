"""`import pages`: saved pages and tables of pages, into the library that the `local` provider searches."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, islice

from xpose_ray.config import Config
from xpose_ray.errors import InputError, ItemError
from xpose_ray.evidence.extract import EXTRACTION_VERSION
from xpose_ray.evidence.extractor import Extractor
from xpose_ray.images import perceptual_hash
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.page_tables import add_listed_pages, read_page_table
from xpose_ray.sources.saved_pages import READERS, SavedPage, read_saved
from xpose_ray.sources.tables import TABLE_SUFFIXES
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.units import Outcome, Row, Unit

UNREAD_DOCUMENTS = (".pdf", ".webarchive", ".doc", ".docx", ".odt", ".rtf", ".md", ".txt", ".csv", ".zip")
PAGES_AT_ONCE = 64


def import_pages(importer: Importer, sources: Sequence[File], config: Config) -> None:
    readers: list[Iterator[SavedPage]] = []
    tables = []
    for source in sources:
        if source.is_folder():
            readers += [read_saved(importer.workspace, file, source) for file in _saved_in(source, importer)]
        elif source.suffix in READERS:
            readers.append(read_saved(importer.workspace, source, source.parent))
        elif source.suffix in TABLE_SUFFIXES:
            tables.append((source, read_page_table(source, config.imports, importer.report)))
        else:
            raise InputError(f"{source.name} is not HTML, MHTML, WARC or a table. Save the page as HTML.")
    for file, pages in tables:
        add_listed_pages(importer, pages, file.parent)
    _add_saved_pages(importer, chain.from_iterable(readers), config.fetch.extract_timeout_s)


def _saved_in(folder: File, importer: Importer) -> list[File]:
    everything = folder.files()
    # A browser puts a page's frames, such as its adverts, in a folder beside it.
    assets = {f"{file.path.rpartition('.')[0]}_files" for file in everything if file.suffix in READERS}
    files = [file for file in everything if file.parent.path not in assets]
    if unread := [file.name for file in files if file.suffix in UNREAD_DOCUMENTS]:
        importer.report.problems["not_html_so_passed_over"] += unread
    if not (saved := [file for file in files if file.suffix in READERS]):
        raise InputError(f"{folder.path} holds no HTML, MHTML or WARC file. To import a table, name the file itself.")
    return saved


def _add_saved_pages(importer: Importer, pages: Iterator[SavedPage], timeout_s: float) -> None:
    workspace = importer.workspace

    def unit_of(page: SavedPage) -> Unit:
        identity = page.origin if page.error else [page.url, content_id(page.html)]
        return importer.unit("pages", identity, page.origin, [EXTRACTION_VERSION, timeout_s, page.images])

    def extract(page: SavedPage) -> Outcome:
        if page.error:
            return Outcome.failed(page.error)
        try:
            article = extractor.extract(page.html, page.url)
        except ItemError as error:
            return Outcome.failed(error)
        if article.dropped:
            return Outcome.empty(article.dropped)
        row = article.page_row(page.url) | _image_columns(workspace, page) | {"imported_from": page.origin}
        fetch = {"url": page.url, "final_url": page.url, "fetched_at": page.fetched_at, "page_id": row["page_id"]}
        return Outcome.ok(pages=[row], fetches=[{**fetch, "html": workspace.put_html(page.html)}])

    with closing(Extractor(timeout_s)) as extractor, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        while batch := list(islice(pages, PAGES_AT_ONCE)):
            units = zip(map(unit_of, batch), batch, strict=True)
            new = [(unit, page) for unit, page in units if page.error or not importer.is_unchanged(unit)]
            for (unit, _), outcome in zip(new, threads.map(extract, [page for _, page in new]), strict=True):
                importer.publish(unit, outcome)


def _image_columns(workspace: Workspace, page: SavedPage) -> Row:
    hashes = {}
    for blob in page.images:
        # Pages are full of spacers and vector icons, which are no loss.
        with suppress(ItemError):
            hashes[blob] = perceptual_hash(workspace.read_blob(blob))
    sources = [page.images[blob] for blob in hashes]
    return {"images": list(hashes), "image_sources": sources, "image_hashes": list(hashes.values())}
