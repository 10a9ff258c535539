"""Fetch and extract: one unit for each distinct URL that has a saved page or is to be downloaded."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from xpose_ray.errors import ItemError
from xpose_ray.evidence.credibility import SourceFilter, host_and_path
from xpose_ray.evidence.download import Download, download_all
from xpose_ray.evidence.extract import EXTRACTION_VERSION, Extractor
from xpose_ray.evidence.fetch_settings import FetchSettings
from xpose_ray.stages.base import Plan, Stage, Wave
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

PAGE_TYPES = ("text/html", "application/xhtml+xml", "application/octet-stream")


def library_pages(workspace: Workspace, urls: Collection[str]) -> dict[str, str]:
    """The ids of the imported pages that have these URLs."""
    query = """SELECT url, min(page_id) AS id FROM pages SEMI JOIN urls USING (url)
        WHERE imported_from IS NOT NULL GROUP BY url"""
    return {row["url"]: row["id"] for row in workspace.query(query, urls=string_table(url=urls)).to_pylist()}


class FetchStage(Stage):
    name = "fetch"

    def __init__(self, workspace: Workspace, settings: FetchSettings, excluded: ExcludedSources) -> None:
        super().__init__(workspace, settings)
        self._settings = settings
        self._excluded = excluded
        self.recipe = digest(self.name, EXTRACTION_VERSION)
        self.summary = f"saved pages{' and downloads' if settings.download_unsaved else ' only'}; {excluded.summary}"

    def basis(self) -> object:
        return [self._settings.download_unsaved, self._excluded.digest]

    def plan(self, wave: Wave) -> Plan:
        hits = wave.rows("search", "hits", ["url", "page_id"])
        wanted = {post_id: [h["url"] for h in rows if h["url"] and not h["page_id"]] for post_id, rows in hits.items()}
        urls = {url for post_urls in wanted.values() for url in post_urls}
        urls -= library_pages(self.workspace, urls).keys()
        saved = self._first_by_url("SELECT url, html FROM saved_pages", urls)
        # A new recipe extracts again from what was downloaded before, whether or not that row is still current.
        downloaded = self._first_by_url(
            "SELECT url, final_url, status, fetched_at, html, charset FROM stored_fetches", urls, "status IS NOT NULL"
        )
        units = {url: self._unit(url, saved.get(url), downloaded.get(url), self._excluded.filter) for url in urls}
        return {post_id: [units[url] for url in dict.fromkeys(us) if url in units] for post_id, us in wanted.items()}

    def _first_by_url(self, select: str, urls: Collection[str], condition: str = "true") -> dict[str, Row]:
        query = f"""{select} SEMI JOIN urls USING (url) WHERE html IS NOT NULL AND {condition}
            ORDER BY commit_id DESC, position DESC"""
        return {row["url"]: row for row in self.workspace.query(query, urls=string_table(url=urls)).to_pylist()}

    def _unit(self, url: str, saved: Row | None, downloaded: Row | None, excluded: SourceFilter) -> Unit:
        if reason := excluded.reason(url):
            return self.skip(url, reason)
        if saved:
            return self.unit(url, [url, saved["html"]], {**saved, "final_url": url})
        if downloaded or self._settings.download_unsaved:
            return self.unit(url, [url, None], downloaded)
        return self.skip(url, "no_saved_page")

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        return super().batches(sorted(units, key=lambda unit: host_and_path(unit.item_id)))

    def load(self) -> None:
        self._extractor = Extractor(self._settings.extract_timeout_s)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        urls = [unit.item_id for unit in units if unit.task is None]
        downloads = dict(zip(urls, download_all(urls, self._settings), strict=True))
        return [self._extract(unit.task) if unit.task else self._keep(unit, downloads[unit.item_id]) for unit in units]

    def _keep(self, unit: Unit, download: Download) -> Outcome:
        fetch = {
            "url": unit.item_id,
            "final_url": download.final_url,
            "status": download.status,
            "fetched_at": datetime.now(UTC),
            "charset": download.charset,
        }
        if download.error:
            return Outcome.failed(download.error, fetches=[fetch])
        if download.content_type not in PAGE_TYPES:
            return Outcome.empty("not_html", fetches=[fetch])
        return self._extract({**fetch, "html": self.workspace.put_html(download.body)})

    def _extract(self, fetch: Row) -> Outcome:
        try:
            article = self._extractor.extract(self.workspace.read_html(fetch["html"]), fetch["final_url"])
        except ItemError as error:
            return Outcome.failed(error, fetches=[fetch])
        if article.dropped:
            return Outcome.empty(article.dropped, fetches=[fetch])
        page = article.page_row(fetch["final_url"])
        return Outcome.ok(fetches=[{**fetch, "page_id": page["page_id"]}], pages=[page])
