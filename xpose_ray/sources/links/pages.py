"""Downloads pages into the library, with their photos: those that are named, listed or in a feed."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, zip_longest
from typing import NamedTuple

from xpose_ray.common.api_keys import without_secrets
from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.progress import Progress
from xpose_ray.errors import InputError, ItemError
from xpose_ray.library.collections import IMPORTED
from xpose_ray.sources.files import EncodedText, File, is_url
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.page_extraction import PAGES_AT_ONCE, extracted
from xpose_ray.sources.saved_pages import SavedPage, story_photos
from xpose_ray.sources.tabular.tables import TEXT_SUFFIXES
from xpose_ray.web.crawl.crawler import PAGE_TYPES
from xpose_ray.web.crawl.visitor import Visitor, why_not_opened
from xpose_ray.web.credibility import host_and_path
from xpose_ray.web.download import Download
from xpose_ray.web.extract import is_pdf
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.units import Row

MAX_LIST_MIB = 32
FEED_SUFFIXES = (".xml", ".rss", ".atom", ".rdf")
_FEED = re.compile(rb"\A(?:[^<]|<[?!])*+<(?:\w+:)?(?:rss|feed|RDF)[\s>]")
# Each needs a permit from its host.
MAX_PHOTOS = 4
MAX_CAUSES_SHOWN = 5

_DOWNLOADED = """
    SELECT item_id, max(fetched_at) FROM stored_fetches JOIN import_outcomes USING (key, commit_id)
    WHERE item_id ILIKE 'http%' AND page_id IS NOT NULL GROUP BY ALL"""
_STANDING = """
    SELECT page_id, published_at, image_sources, ratings FROM library_pages ANTI JOIN replaced_pages USING (page_id)
    LEFT JOIN (SELECT fact_check_url AS url, list([claim, rating]) AS ratings FROM fact_checks GROUP BY ALL) USING (url)
    WHERE imported_from ILIKE 'http%'"""


class Listed(NamedTuple):
    url: str
    published_at: datetime | None = None
    updated_at: datetime | None = None


def is_feed(data: bytes) -> bool:
    """By its first element, since servers give feeds every kind of type. UTF-16 has zero bytes between letters."""
    return bool(_FEED.match(data[:4096].replace(b"\0", b"")))


def feed_entries(data: bytes, url: str | None) -> list[Listed]:
    """Of RSS or Atom. A damaged feed gives the entries that can be made out."""
    import feedparser

    # Given anything but a stream, it would open a file or an address of that name.
    feed = feedparser.parse(io.BytesIO(data), response_headers={"content-location": url or ""}, sanitize_html=False)
    return [
        Listed(entry["link"].strip(), *(_time(dict.get(entry, f"{name}_parsed")) for name in ("published", "updated")))
        for entry in feed.entries
        if is_url(entry.get("link", "").strip())
    ]


def listed_in(file: File) -> list[Listed] | None:
    """None unless the file is a feed, or has one address on each line and at most a heading and comments beside."""
    if file.suffix in FEED_SUFFIXES:
        if not is_feed(data := file.read(MAX_LIST_MIB)):
            raise InputError(f"{file.name} is no RSS or Atom feed.")
        return feed_entries(data, None)
    if file.suffix not in TEXT_SUFFIXES or not (data := file.read_if_fit(MAX_LIST_MIB)):
        return None
    stripped = (line.strip().strip('"') for line in EncodedText.of(data, None, file.name).whole().splitlines())
    lines = [line for line in stripped if line and not line.startswith("#")]
    urls = lines[1:] if lines and re.fullmatch(r"[\w ]+", lines[0]) else lines
    return list(map(Listed, urls)) if urls and all(is_url(url) and len(url.split()) == 1 for url in urls) else None


def _time(parsed: tuple[int, ...] | None) -> datetime | None:
    return datetime(parsed[0], parsed[1], parsed[2], parsed[3], parsed[4], tzinfo=UTC) if parsed and parsed[0] else None


class PageDownloads:
    def __init__(self, importer: Importer, settings: FetchSettings) -> None:
        self._importer, self._visitor, self._timeout_s = importer, Visitor(settings), settings.extract_timeout_s
        workspace = importer.workspace
        self._downloaded_at = dict(zip(*workspace.query(_DOWNLOADED).to_pydict().values(), strict=True))
        self._standing = {row["page_id"]: row for row in workspace.query(_STANDING, about=IMPORTED).to_pylist()}
        self._seen: set[str] = set()
        self._unopened: list[str] = []

    def add(self, named: Sequence[str], listed: Sequence[Listed]) -> None:
        """A page that is `named` is always asked for, which is how a correction comes in. Any may be a feed."""
        entries = self._add_each([*map(Listed, named), *self._new(listed)])
        self._add_each(self._new(entries))
        if self._unopened and self._importer.report.counts["pages"].keys() == {"failed"}:
            raise InputError("No page was added." + "".join(f"\n{why}." for why in self._unopened[:MAX_CAUSES_SHOWN]))

    def _new(self, listed: Sequence[Listed]) -> list[Listed]:
        def is_new(each: Listed) -> bool:
            known = self._downloaded_at.get(without_secrets(each.url))
            return not known or bool(each.updated_at and each.updated_at > known)

        distinct = {each.url: each for each in listed}.values()
        new = list(filter(is_new, distinct))
        if len(new) < len(distinct):
            self._importer.report.counts["pages"]["unchanged"] += len(distinct) - len(new)
        return new

    def _add_each(self, listed: Sequence[Listed]) -> list[Listed]:
        """Returns the entries of those that are feeds."""
        by_host, entries = defaultdict(list), list[Listed]()
        for each in listed:
            if each.url not in self._seen:
                self._seen.add(each.url)
                by_host[host_and_path(each.url)[0]].append(each)
        # The hosts alternate, since each allows one request a second.
        dealt = list(filter(None, chain.from_iterable(zip_longest(*by_host.values()))))
        with Progress(quiet=len(dealt) < 2).watching("downloads", len(dealt)) as show:
            for done in range(0, len(dealt), PAGES_AT_ONCE):
                entries += self._add_batch(batch := dealt[done : done + PAGES_AT_ONCE])
                show(done + len(batch), {})
        return entries

    def _add_batch(self, batch: Sequence[Listed]) -> list[Listed]:
        report, pages, dates, entries = self._importer.report, [], {}, []
        downloads = run_to_end(self._visitor.visit([each.url for each in batch], lambda got: got))
        for each, got in zip(batch, downloads, strict=True):
            name = without_secrets(each.url)
            if is_feed(got.body):
                entries += (found := feed_entries(got.body, got.final_url))
                report.notes += [f"{name} is a feed that links to no page."] * (not found)
            elif not got.error and (got.content_type in PAGE_TYPES or is_pdf(got.body)):
                pages.append(SavedPage(name, got.body, without_secrets(got.final_url), fetched_at=datetime.now(UTC)))
                dates[name] = each.published_at
            else:
                error = got.error or ItemError("not_a_page")
                report.counts["pages"]["failed"] += 1
                self._unopened.append(why_not_opened(each.url, error))
                report.problems[error.reason].append(self._unopened[-1])
        self._store(self._with_photos(pages), dates)
        return entries

    def _with_photos(self, pages: Sequence[SavedPage]) -> Iterator[SavedPage]:
        def stored(got: Download) -> str | None:
            if got.error:
                self._importer.report.problems["image_not_downloaded"].append(why_not_opened(got.final_url, got.error))
                return None
            return self._importer.workspace.put_blob(got.body) if got.content_type.startswith("image/") else None

        photos = [story_photos(page.html, page.url)[:MAX_PHOTOS] for page in pages]
        urls = list(dict.fromkeys(chain.from_iterable(photos)))
        blobs = dict(zip(urls, run_to_end(self._visitor.visit(urls, stored)), strict=True))
        for page, own in zip(pages, photos, strict=True):
            yield replace(page, images={blob: url for url in own if (blob := blobs[url])})

    def _store(self, pages: Iterator[SavedPage], listed_dates: dict[str, datetime | None]) -> None:
        importer = self._importer
        for unit, outcome in extracted(importer.workspace, pages, self._timeout_s, importer.is_unchanged):
            row = next(iter(outcome.rows.get("pages", ())), None)
            if row and not row["published_at"] and listed_dates[unit.item_id]:
                row |= {"published_at": listed_dates[unit.item_id], "date_source": "import"}
            if row and not self._adds_anything(row, outcome.rows["fact_checks"]):
                importer.report.counts["pages"]["unchanged"] += 1
            else:
                importer.publish(unit, outcome)
        importer.flush()

    def _adds_anything(self, page: Row, ratings: Sequence[Row]) -> bool:
        """A page's markup differs from one request to the next, so what was read from it is compared."""
        known = self._standing.get(page["page_id"])
        return (
            not known
            or page["published_at"] not in (None, known["published_at"])
            or not set(page["image_sources"]) <= set(known["image_sources"])
            or any([row["claim"], row["rating"]] not in (known["ratings"] or ()) for row in ratings)
        )
