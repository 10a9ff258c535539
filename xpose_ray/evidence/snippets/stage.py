"""Snippets: one unit for each hit that has no page."""

from collections.abc import Sequence
from typing import NamedTuple

from xpose_ray.engine.stage import Group, Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts import Tie
from xpose_ray.evidence.fetch.stage import library_pages
from xpose_ray.settings import StageSettings
from xpose_ray.web.extract import EXTRACTION_VERSION, page_row
from xpose_ray.web.walls import wall_reason
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit


class Found(NamedTuple):
    """A hit with the page that it came to."""

    route: str
    url: str | None
    """The final one."""
    page_id: str | None
    """None if not even the snippet says anything."""
    image_url: str | None = None
    is_brought: bool = False
    """Whether the user imported the page for this post."""
    verified_image: str | None = None
    """The blob of the page's image that was verified to show the post's photo."""


def found_pages(group: Group) -> dict[str, list[Found]]:
    if "snippets" not in group.memo:
        _follow_hits(group)
    return group.memo["snippets"]


def tie_of(page_id: str, found: Sequence[Found]) -> Tie:
    own = [each for each in found if each.page_id == page_id]
    return "user" if any(e.is_brought for e in own) else "image" if any(e.route == "image" for e in own) else "words"


def _follow_hits(group: Group) -> dict[str, list[tuple[Found, Outcome | None]]]:
    """With what stands in for each page that could not be had."""
    hits = group.rows(
        "search", "hits", ["route", "url", "page_id", "title", "snippet", "image_url", "provider", "image", "regions"]
    )
    fetched = group.rows("fetch", "fetches", ["url", "final_url", "page_id"])
    fetches = {row["url"]: row for rows in fetched.values() for row in rows}
    without_page = (hit for rows in hits.values() for hit in rows if hit["url"] and not hit["page_id"])
    urls = {hit["url"] for hit in without_page if not fetches.get(hit["url"], {}).get("page_id")}
    library = library_pages(group.workspace, urls) if urls else {}

    def follow(hit: Row) -> tuple[Found, Outcome | None]:
        fetch = fetches.get(hit["url"], {})
        url = fetch.get("final_url", hit["url"])
        if page_id := hit["page_id"] or fetch.get("page_id") or library.get(hit["url"]):
            is_brought = hit["provider"] == "recorded" and bool(hit["page_id"])
            return Found(
                hit["route"], url, page_id, hit["image_url"], is_brought, hit["regions"] and hit["image"]
            ), None
        snippet = _snippet_page(url, (hit["title"] or "").strip(), (hit["snippet"] or "").strip())
        page_id = snippet.rows["pages"][0]["page_id"] if snippet.rows else None
        return Found(hit["route"], url, page_id, hit["image_url"]), snippet

    followed = {post_id: list(map(follow, rows)) for post_id, rows in hits.items()}
    group.memo["snippets"] = {post_id: [found for found, _ in pages] for post_id, pages in followed.items()}
    return followed


def _snippet_page(url: str | None, title: str, snippet: str) -> Outcome:
    text = title if snippet in title else f"{title}\n{snippet}".strip()
    if reason := wall_reason(title, text) if text else "no_text":
        return Outcome.empty(reason)
    return Outcome.ok(pages=[page_row(url, title, text, "snippet")])


class SnippetsStage(Stage):
    name = "snippets"
    has_work_to_do = False
    reads = ("search", "fetch")

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, StageSettings())
        self._excluded = context.excluded
        self.recipe = digest(self.name, EXTRACTION_VERSION)
        self.summary = "title and snippet, for hits without a page"

    def plan(self, group: Group) -> Plan:
        return {
            post_id: [
                self.unit(found.url or "", [found.url, found.page_id, snippet.reason], snippet)
                for found, snippet in pages
                if snippet and not self._excluded.filter.reason(found.url)
            ]
            for post_id, pages in _follow_hits(group).items()
        }

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        return [unit.task for unit in units]
