"""Snippets: a hit whose page could not be had keeps its title and snippet as a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from xpose_ray.evidence.extract import EXTRACTION_VERSION, page_row
from xpose_ray.evidence.walls import wall_reason
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Plan, Stage, Wave
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.fetch import library_pages
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit


@dataclass(frozen=True)
class Found:
    """A hit with the page that it came to."""

    route: str
    url: str | None
    """The final one."""
    page_id: str | None
    """None if not even the snippet says anything."""
    snippet: Outcome | None
    """What stands in for a page that could not be had."""
    image_url: str | None = None


def found_pages(wave: Wave) -> dict[str, list[Found]]:
    hits = wave.rows("search", "hits", ["route", "url", "page_id", "title", "snippet", "image_url"])
    fetched = wave.rows("fetch", "fetches", ["url", "final_url", "page_id"])
    fetches = {row["url"]: row for rows in fetched.values() for row in rows}
    library = library_pages(wave.workspace, {hit["url"] for rows in hits.values() for hit in rows if hit["url"]})

    def follow(hit: Row) -> Found:
        fetch = fetches.get(hit["url"], {})
        url = fetch.get("final_url", hit["url"])
        if page_id := hit["page_id"] or fetch.get("page_id") or library.get(hit["url"]):
            return Found(hit["route"], url, page_id, None, hit["image_url"])
        snippet = _snippet_page(url, (hit["title"] or "").strip(), (hit["snippet"] or "").strip())
        page_id = snippet.rows["pages"][0]["page_id"] if snippet.rows else None
        return Found(hit["route"], url, page_id, snippet, hit["image_url"])

    return {post_id: list(map(follow, rows)) for post_id, rows in hits.items()}


def _snippet_page(url: str | None, title: str, snippet: str) -> Outcome:
    text = title if snippet in title else f"{title}\n{snippet}".strip()
    if reason := wall_reason(title, text) if text else "no_text":
        return Outcome.empty(reason)
    return Outcome.ok(pages=[page_row(url, title, text, "snippet")])


class SnippetsStage(Stage):
    name = "snippets"

    def __init__(self, workspace: Workspace, excluded: ExcludedSources) -> None:
        super().__init__(workspace, StageSettings())
        self._excluded = excluded
        self.recipe = digest(self.name, EXTRACTION_VERSION)
        self.summary = "title and snippet, for hits without a page"

    def plan(self, wave: Wave) -> Plan:
        return {
            post_id: [
                self.unit(found.url or "", [found.url, found.page_id, found.snippet.reason], found.snippet)
                for found in pages
                if found.snippet and not self._excluded.filter.reason(found.url)
            ]
            for post_id, pages in found_pages(wave).items()
        }

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        return [unit.task for unit in units]
