"""`import pages`: saved pages, tables of pages and addresses, into the library that the `local` provider searches."""

from collections.abc import Iterator, Sequence
from itertools import chain

from xpose_ray.config import Config
from xpose_ray.errors import InputError, SetupError
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.library.collections import replaced_pages
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.links.listings import listed_in
from xpose_ray.sources.page_extraction import add_saved_pages
from xpose_ray.sources.page_tables import add_listed_pages, read_page_table
from xpose_ray.sources.saved_pages import READERS, SavedPage, read_saved
from xpose_ray.sources.tabular.tables import TABLE_SUFFIXES

UNREAD_DOCUMENTS = (".webarchive", ".doc", ".docx", ".odt", ".rtf", ".md", ".txt", ".csv", ".zip")


def import_pages(importer: Importer, sources: Sequence[File | str], config: Config) -> None:
    """A string is a web address."""
    if config.imports.withdraw_missing:
        raise SetupError("imports.withdraw_missing is for posts and replies. For a page, use `xpose remove pages URL`.")
    readers: list[Iterator[SavedPage]] = []
    tables, named, listed = [], [], []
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
            tables.append((source, read_page_table(source, config.imports, importer.report)))
        else:
            raise InputError(f"{source.name} is not HTML, MHTML, PDF, WARC, WACZ, a feed or a table. Save it as HTML.")
    before = replaced_pages(importer.workspace)
    for file, pages in tables:
        add_listed_pages(importer, pages, file.parent, config.fetch.extract_timeout_s)
    add_saved_pages(importer, chain.from_iterable(readers), config.fetch.extract_timeout_s)
    importer.flush()
    if named or listed:
        from xpose_ray.sources.links.pages import PageDownloads

        PageDownloads(importer, config.fetch).add(named, listed)
    if replaced := replaced_pages(importer.workspace).keys() - before.keys():
        importer.report.counts["pages"]["replaced by a newer version"] = len(replaced)
        if older := [p for p in stored_pages(importer.workspace, replaced).values() if p["run_id"] == importer.run_id]:
            importer.report.problems["older_than_another_version"] += [
                f"{p['imported_from']}: {p['url']}" for p in older
            ]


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
