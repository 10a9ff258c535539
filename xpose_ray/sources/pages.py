"""`import pages`: saved pages, tables of pages and addresses, into the library that the `local` provider searches."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from xpose_ray.common.dates import read_time
from xpose_ray.config import Config
from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.library.collections import replaced_pages
from xpose_ray.sources import exported
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import ExportedImage, ImageStore, blobs_of, errors_of
from xpose_ray.sources.importer import Importer, ImportReport
from xpose_ray.sources.limits import MAX_PAGE_MIB
from xpose_ray.sources.links.pages import PageDownloads, listed_in
from xpose_ray.sources.page_extraction import DATES, add_saved_pages, page_key
from xpose_ray.sources.saved_pages import READERS, SavedPage, read_saved
from xpose_ray.sources.tabular.cells import IMAGE_COLUMN, Record, TimeColumn, as_text, listed_images
from xpose_ray.sources.tabular.columns import Columns, plain_name
from xpose_ray.sources.tabular.tables import TABLE_SUFFIXES, read_table
from xpose_ray.web.extract import as_document, page_row
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Row

_HTML_NAMES = ("html", "raw_html", "page_html")
COLUMNS = Columns(
    {
        "url": ("url", "link", "page_url"),
        "text": ("text", "body", "content", "article", "article_text", *_HTML_NAMES),
        "html": _HTML_NAMES,
        "title": ("title", "headline"),
        "published_at": ("published_at", "date", "published"),
        "modified_at": ("modified_at",),
        "image": IMAGE_COLUMN,
        "post_id": ("post_id",),
    },
    required=("url", "text"),
)
_WHOLE_PAGE = re.compile(r"\W*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html[\s>])", re.IGNORECASE)
UNREAD_DOCUMENTS = (".webarchive", ".doc", ".docx", ".odt", ".rtf", ".md", ".txt", ".csv", ".zip")


@dataclass(frozen=True)
class ListedPage:
    where: str
    row: Row
    image_sources: Sequence[str] = ()
    exported_images: Mapping[str, ExportedImage] = field(default_factory=dict)
    post_id: str | None = None
    """The post that the user brought it for."""
    html: bytes | None = None
    """If the row has markup in place of text."""


Ranked = tuple[int, ListedPage]


def _read_page_table(file: File, settings: ImportSettings, report: ImportReport) -> list[ListedPage]:
    table = exported.restored(read_table(file, COLUMNS, settings))
    times = {name: TimeColumn(table.records, name, settings.day_first) for name in ("published_at", "modified_at")}
    is_export = exported.is_export(table, "pages")
    has_markup = plain_name(table.found["text"]) in map(plain_name, _HTML_NAMES)

    def read(record: Record) -> ListedPage:
        record.require_single_values()
        url, title = record.filled_text("url"), record.filled_text("title") or ""
        column = "html" if record.filled("text") is None else "text"
        text = record.paragraphs(column) if record.filled(column) is not None else ""
        if len(text.encode()) > MAX_PAGE_MIB * 2**20:
            raise ItemError("too_large", f"{record.where} is over {MAX_PAGE_MIB} MiB")
        dates = {name: column.read(record) for name, column in times.items()}
        if not is_export:
            row = page_row(url, title, text, "full") | dates | {"imported_from": file.name}
            row["date_source"] = "import" if row["published_at"] else None
            images = listed_images(record.filled("image"))
            html = None
            if text and (has_markup or column == "html" or _WHOLE_PAGE.match(text)):
                # Bytes keep the page's own encoding.
                html = as_document(cell if isinstance(cell := record.fields[column], bytes) else text.encode(), title)
            return ListedPage(record.where, row, images, post_id=record.id("post_id"), html=html)
        title, text = (exported.exact_text(table, record, name) or "" for name in ("title", "text"))
        kind, date_source, origin = (as_text(record.cells.get(n)) for n in ("kind", "date_source", "imported_from"))
        row = page_row(url, title, text, "snippet" if kind == "snippet" else "full") | dates
        row |= {"date_source": date_source or None, "imported_from": origin or file.name}
        row |= {name: read_time(str(record.cells.get(name))) for name in ("captured_at", "saved_at")}
        row["is_fact_check"] = exported.read_flag(record, "is_fact_check") or row["is_fact_check"]
        exported_images = exported.read_images(record, may_download=False)
        return ListedPage(record.where, row, (), exported_images, record.id("post_id"))

    pages = table.kept(read, report.problems)
    report.notes.append(table.summary + "".join(column.note for column in times.values()))
    return pages


def _add_listed_pages(importer: Importer, pages: Sequence[ListedPage], folder: File, timeout_s: float) -> None:
    store = ImageStore(importer.workspace, folder, importer.allow_private_addresses)
    ranked = list(enumerate(pages, 1))
    _add_markup(importer, [(rank, page) for rank, page in ranked if page.html], store, timeout_s)
    _add_texts(importer, [(rank, page) for rank, page in ranked if not page.html], store)


def _add_markup(importer: Importer, pages: Sequence[Ranked], store: ImageStore, timeout_s: float) -> None:
    """Each is extracted as a saved page is, and keeps its row's date, images and post."""

    def saved(page: ListedPage) -> SavedPage:
        images = store.store(page.image_sources)
        for error in errors_of(images):
            importer.report.problems[error.reason].append(f"{page.where}: {error.detail}")
        dates = {name: page.row[name] for name in DATES if page.row[name]}
        sources = {blob: source for source, blob in blobs_of(images).items()}
        return SavedPage(page.where, page.html or b"", page.row["url"], sources, dates=dates)

    add_saved_pages(importer, (saved(page) for _, page in pages), timeout_s)
    importer.flush()
    keys = {rank: page_key(page.row["url"], page.html or b"") for rank, page in pages if page.post_id}
    stored = importer.workspace.results(keys.values(), ["pages"])
    for rank, page in pages:
        if page.post_id and (result := stored.get(keys[rank])):
            for row in result["rows"].get("pages", ()):
                _record_for_post(importer, page.post_id, row, rank)


def _add_texts(importer: Importer, pages: Sequence[Ranked], store: ImageStore) -> None:
    stored = importer.workspace.query("SELECT * EXCLUDE (text) FROM library_pages").to_pylist()
    library = {row["page_id"]: row for row in stored}
    for rank, page in pages:
        if page.post_id and page.row["text"]:
            _record_for_post(importer, page.post_id, page.row, rank)
        images = store.store(page.image_sources)
        images |= {name: store.find(name, image) for name, image in page.exported_images.items()}
        blobs = blobs_of(images)
        row: Row = page.row | {"images": list(blobs.values()), "image_sources": list(blobs)}
        row["image_hashes"] = [store.hashes[blob] for blob in row["images"]]
        # An export also lists the pages that came as HTML, which are known under other keys.
        if not errors_of(images) and row.items() <= (library.get(row["page_id"], {}) | {"text": row["text"]}).items():
            importer.report.counts["pages"]["unchanged"] += 1
            continue
        # As with HTML, each version of a page is kept, and the newest counts.
        identity, content = [row["page_id"], row["images"]], row | {"imported_from": None}
        unit = importer.unit("pages", identity, row["url"] or page.where, content)
        outcome = Outcome("ok", rows={"pages": [row]}, errors=errors_of(images))
        importer.publish(unit, outcome if row["text"] else Outcome.empty("no_text"))
    importer.flush()
    _renew_overtaken(importer, {page.row["page_id"]: page.row for _, page in pages})


def _renew_overtaken(importer: Importer, listed: Mapping[str, Row]) -> None:
    """A row that its file still has, or has again, is not replaced by a row that was only added to the file later."""
    replaced = {old: new for old, new in replaced_pages(importer.workspace).items() if old in listed}
    stored, renewed = stored_pages(importer.workspace, [*replaced, *replaced.values()]), []
    for old, new in replaced.items():
        if all(listed[old][name] == stored[new][name] for name in ("imported_from", "published_at", "modified_at")):
            row = listed[old] | {name: stored[old][name] for name in ("images", "image_sources", "image_hashes")}
            renewed.append((importer.unit("pages", [old, importer.run_id], row["url"], None), Outcome.ok(pages=[row])))
    importer.workspace.publish(importer.run_id, IMPORT_STAGE, renewed)


def _record_for_post(importer: Importer, post_id: str, page: Row, rank: int) -> None:
    hit = {"post_id": post_id, "route": "text", **{name: page[name] for name in ("url", "title", "page_id")}}
    unit = importer.unit("pages tied to a post", [post_id, page["page_id"]], post_id, hit)
    importer.publish(unit, Outcome.ok(recorded_hits=[hit | {"rank": rank}]))


def import_pages(importer: Importer, sources: Sequence[File | str], config: Config) -> None:
    """A string is a web address."""
    readers: list[Iterator[SavedPage]] = []
    tables, named, listed = [], [], []
    report, timeout_s = importer.report, config.fetch.extract_timeout_s
    for source in sources:
        if isinstance(source, str):
            named.append(source)
        elif source.is_folder():
            readers += [read_saved(importer.workspace, file, source) for file in _saved_in(source, importer)]
        elif source.suffix in READERS:
            readers.append(read_saved(importer.workspace, source, source.parent))
        elif (addresses := listed_in(source)) is not None:
            listed += addresses
        elif source.suffix in TABLE_SUFFIXES:
            tables.append((source, _read_page_table(source, config.imports, report)))
        else:
            raise InputError(f"{source.name} is not HTML, MHTML, PDF, WARC, WACZ, a feed or a table. Save it as HTML.")
    before = replaced_pages(importer.workspace)
    for file, pages in tables:
        _add_listed_pages(importer, pages, file.parent, timeout_s)
    add_saved_pages(importer, chain.from_iterable(readers), timeout_s)
    importer.flush()
    if named or listed:
        PageDownloads(importer, config.fetch).add(named, listed)
    if replaced := replaced_pages(importer.workspace).keys() - before.keys():
        report.counts["pages"]["replaced by a newer version"] = len(replaced)
        if older := [p for p in stored_pages(importer.workspace, replaced).values() if p["run_id"] == importer.run_id]:
            report.problems["older_than_another_version"] += [f"{p['imported_from']}: {p['url']}" for p in older]


def _saved_in(folder: File, importer: Importer) -> list[File]:
    everything = folder.files()
    # A browser puts a page's frames, such as its adverts, in a folder beside it.
    assets = {f"{file.path.rpartition('.')[0]}_files" for file in everything if file.suffix in READERS}
    files = [file for file in everything if file.parent.path not in assets]
    if unread := [file.name for file in files if file.suffix in UNREAD_DOCUMENTS]:
        importer.report.problems["not_html_so_passed_over"] += unread
    if not (saved := [file for file in files if file.suffix in READERS]):
        raise InputError(
            f"{folder.path} holds no HTML, MHTML, PDF, WARC or WACZ file. To import a table, name the file itself."
        )
    return saved
