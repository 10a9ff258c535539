"""Fetch and extract: one unit for each distinct URL that has a saved page or is to be downloaded."""

import asyncio
import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from yarl import URL

from xpose_ray.common.event_loop import gather
from xpose_ray.engine.stage import Plan, grouped
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.crawling_stage import CrawlingStage
from xpose_ray.evidence.pages import library_pages
from xpose_ray.web.crawl.crawler import PAGE_TYPES, Crawler, refresh_target
from xpose_ray.web.extract import EXTRACTION_VERSION
from xpose_ray.web.extractor import Extractor
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit, imported

_FETCH_COLUMNS = ("url", "final_url", "status", "fetched_at", "html", "charset")

# Downloaded pages wait for extraction in memory up to this much. The others are read back from the workspace.
MAX_WAITING_BYTES = 64 * 2**20
# So that extraction never waits for an object store.
PAGES_READ_AHEAD = 8


class History(NamedTuple):
    """What earlier downloads of a URL came to, under any recipe, so that no page is asked for twice."""

    lifted: tuple[str, ...] = ()
    """Refusals of our own that the settings no longer make. They are part of the key, so the URL is tried anew."""
    download: Row | None = None
    """The fetch whose HTML is stored."""
    outcome: Outcome | None = None
    """An answer for good, without HTML, that was got under another recipe."""


def _fetch(row: Row) -> Row:
    return {name: row[name] for name in _FETCH_COLUMNS}


def _stopped_at_refresh(fetch: Row, html: bytes) -> bool:
    """Whether an earlier download stored a page that only leads on to the story. Imported pages are never asked for."""
    return bool(fetch.get("fetched_at") and refresh_target(html, URL(fetch["final_url"])))


class FetchStage(CrawlingStage):
    name = "fetch"
    reads = ("hits",)
    writes = ("fetches", "pages", "fact_checks")
    content_types = PAGE_TYPES

    def __init__(self, context: Context) -> None:
        super().__init__(context, context.settings[FetchSettings])
        self.recipe = digest(self.name, EXTRACTION_VERSION)
        downloads = "downloads" if self._fetch.download_unsaved else "downloads of live hits"
        self.summary = f"saved pages and {downloads}; {self._excluded.summary}"

    def begin(self) -> Mapping[str, Mapping[str, str]]:
        blobs = {name: self.archive.put_blob(json.dumps(own).encode()) for name, own in self._excluded.lists.items()}
        return {"credibility_lists": blobs}

    def plan(self, posts: Sequence[Row]) -> Plan:
        hits = {post["post_id"]: post["hits"] for post in posts}
        wanted = {post_id: [h["url"] for h in rows if h["url"] and not h["page_id"]] for post_id, rows in hits.items()}
        live = {hit["url"] for rows in hits.values() for hit in rows if hit["provider"] in self._live}
        urls = {url for post_urls in wanted.values() for url in post_urls}
        urls -= library_pages(self.archive, urls).keys()
        saved = self._saved_pages(urls)
        versions = self.archive.versions("fetches", "url", urls)
        past = grouped([row for row in versions if row["outcome"]["stage"] == self.name and row["fetched_at"]], "url")
        units = {url: self._unit(url, saved.get(url), self._history(past[url]), url in live) for url in urls}
        return {post_id: [units[url] for url in dict.fromkeys(us) if url in units] for post_id, us in wanted.items()}

    def _saved_pages(self, urls: set[str]) -> dict[str, Row]:
        rows = [row for row in imported(self.archive.versions("saved_pages", "url", urls)) if row["html"]]
        return {row["url"]: {"url": row["url"], "html": row["html"]} for row in reversed(rows)}

    def _history(self, fetches: Sequence[Row]) -> History:
        if not fetches:
            return History()
        lifted = tuple(sorted({row["final_url"] for row in fetches if self._is_lifted(row)}))
        if with_html := [row for row in fetches if row["html"]]:
            return History(lifted, download=_fetch(with_html[-1]))
        last, ended = fetches[-1], fetches[-1]["outcome"]
        # A loop that another recipe's crawler gave up may only have wanted a cookie.
        may_change = ended["retryable"] or self._is_lifted(last) or ended["reason"] == "too_many_redirects"
        if ended["recipe"] == self.recipe or may_change:
            return History(lifted)
        errors = [ItemError(ended["reason"], "in an earlier run")] if ended["status"] == "failed" else []
        return History(lifted, outcome=Outcome(ended["status"], ended["reason"], {"fetches": [_fetch(last)]}, errors))

    def _is_lifted(self, fetch: Row) -> bool:
        if fetch["outcome"]["status"] == "skipped":
            return not self._excluded.filter.reason(fetch["final_url"])
        return self._fetch.allow_private_addresses and fetch["outcome"]["reason"] == "private_address"

    def _unit(self, url: str, saved: Row | None, past: History, live: bool) -> Unit:
        if reason := self._excluded.filter.reason(url):
            return self.skip(url, reason)
        if saved:
            return self.unit(url, [url, saved["html"]], {**saved, "final_url": url})
        if live or past.download or self._fetch.download_unsaved:
            return self.unit(url, [url, None, *past.lifted], past.download or past.outcome)
        return self.skip(url, "no_saved_page")

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        return self.dealt(units, lambda unit: unit.item_id)

    def load(self) -> None:
        super().load()
        self._extractor = Extractor(self._fetch.extract_timeout_s)
        self._extracting = ThreadPoolExecutor(math.ceil(self.pool.cpus))
        # The child starts up while the first pages download.
        self._extracting.submit(self._extractor.start)

    async def crawl(self, crawler: Crawler, units: Sequence[Unit]) -> list[Outcome]:
        loop, in_hand = asyncio.get_running_loop(), asyncio.Semaphore(math.ceil(self.pool.cpus) + PAGES_READ_AHEAD)
        waiting_bytes = 0

        async def do(url: str, stored: Row | None) -> Outcome:
            nonlocal waiting_bytes
            fetch, html = (stored, b"") if stored else await self._download(crawler, url)
            if isinstance(fetch, Outcome):
                return fetch
            if waiting_bytes + len(html) > MAX_WAITING_BYTES:
                html = b""
            waiting_bytes += len(html)
            async with in_hand:
                waiting_bytes -= len(html)
                html = html or await asyncio.to_thread(self.archive.read_html, fetch["html"])
                if not (stored and _stopped_at_refresh(stored, html)):
                    return await loop.run_in_executor(self._extracting, self._extract, fetch, html)
            return await do(url, None)

        return await gather(do(unit.item_id, unit.task) for unit in units)

    async def _download(self, crawler: Crawler, url: str) -> tuple[Row | Outcome, bytes]:
        """The fetch and its HTML, which is stored by then; or the outcome, if there is no HTML."""
        got = await crawler.fetch(url)
        fetch: Row = {"url": url, "final_url": got.final_url, "status": got.status, "charset": got.charset}
        fetch["fetched_at"] = datetime.now(UTC)
        if got.excluded:
            return Outcome("skipped", got.excluded, {"fetches": [fetch]}), b""
        if got.error:
            return Outcome.failed(got.error, fetches=[fetch]), b""
        if got.content_type not in PAGE_TYPES:
            return Outcome.empty("not_html", fetches=[fetch]), b""
        return {**fetch, "html": await asyncio.to_thread(self.archive.put_html, got.body)}, got.body

    def _extract(self, fetch: Row, html: bytes) -> Outcome:
        try:
            article = self._extractor.extract(html, fetch["final_url"])
        except ItemError as error:
            return Outcome.failed(error, fetches=[fetch])
        fact_checks = article.ratings(fetch["final_url"])
        if article.dropped:
            return Outcome.empty(article.dropped, fetches=[fetch], fact_checks=fact_checks)
        page = article.page_row(fetch["final_url"])
        return Outcome.ok(fetches=[{**fetch, "page_id": page["page_id"]}], pages=[page], fact_checks=fact_checks)
