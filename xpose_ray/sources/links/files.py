"""Downloads a file that an import is given by its address."""

from pathlib import Path, PurePosixPath

from yarl import URL

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.limits import MAX_TABLE_MIB
from xpose_ray.sources.links.listings import is_feed
from xpose_ray.sources.tabular.tables import TABLE_SUFFIXES
from xpose_ray.web.crawl.crawler import HTML_TYPES
from xpose_ray.web.crawl.visitor import Visitor, why_not_opened
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.store import resolve


def downloaded_table(url: str, folder: Path, settings: FetchSettings) -> File:
    """JSON or another table, in a file whose name says which."""
    (got,) = run_to_end(Visitor(settings).visit([url], lambda got: got, MAX_TABLE_MIB))
    if got.error:
        raise InputError(f"{why_not_opened(url, got.error)}. Download it yourself, and name the file.")
    is_json = got.body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    if not is_json and (got.content_type in HTML_TYPES or is_feed(got.body)):
        raise InputError("That address is a web page or a news feed. `xpose import pages` reads those.")
    file = folder / (PurePosixPath(URL(got.final_url).raw_path).name.strip(".")[-100:] or "download")
    if File(*resolve(file)).suffix not in (*TABLE_SUFFIXES, ".jsonld"):
        file = file.with_name(f"{file.name}{'.json' if is_json else '.csv'}")
    file.write_bytes(got.body)
    return File.existing(file)
