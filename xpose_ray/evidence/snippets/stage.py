"""Snippets: one unit for each hit that has no page. The stage also says which page each hit came to."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts import Tie
from xpose_ray.evidence.pages import library_pages, stored_pages
from xpose_ray.library.collections import replaced_pages
from xpose_ray.settings import StageSettings
from xpose_ray.web.extract import EXTRACTION_VERSION, page_row
from xpose_ray.web.walls import wall_reason
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.schemas import CORE_TABLES, FLAG, texts
from xpose_ray.workspace.units import Outcome, Row

_OF_THE_PAGE = ("page_id", "title", "is_fact_check", "published_at", "images", "image_sources", "imported_from")
# A hit with the page that it came to. `url` is the final one, and `page_id` is null if even the snippet is empty.
# The user imported an `is_brought` page for this post, and the page's `verified_image` shows the post's photo.
FOUND = (
    texts("route", "url", "image_url", "verified_image", "page_url")
    | {"is_brought": FLAG}
    | {name: CORE_TABLES["pages"].columns[name] for name in _OF_THE_PAGE}
)


def tie_of(page_id: str, found: Sequence[Row]) -> Tie:
    own = [each for each in found if each["page_id"] == page_id]
    if any(each["is_brought"] for each in own):
        return "user"
    return "image" if any(each["route"] == "image" for each in own) else "words"


def source_of(found: Row) -> str | None:
    return found["imported_from"] if found["page_url"] is None else found["page_url"]


class SnippetsStage(Stage):
    name = "snippets"
    reads = ("hits", "fetches", "pages")
    writes = ("pages",)
    derives: ClassVar = {"found": FOUND}

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, StageSettings())
        self._excluded, self._workspace = context.excluded, context.workspace
        self.recipe = digest(self.name, EXTRACTION_VERSION)
        self.summary = "title and snippet, for hits without a page"

    def plan(self, posts: Sequence[Row]) -> Plan:
        hits = [hit for post in posts for hit in post["hits"]]
        fetches = {row["url"]: row for post in posts for row in post["fetches"]}
        stored = stored_pages(self.archive, {hit["page_id"] for hit in hits if hit["page_id"]})
        without_page = {hit["url"] for hit in hits if hit["url"] and not hit["page_id"]}
        without_page -= {url for url, row in fetches.items() if row["page_id"]}
        library = {url: self._newest(page) for url, page in library_pages(self.archive, without_page).items()}
        plan: Plan = {post["post_id"]: [] for post in posts}
        for post in posts:
            # Two copies of a page can differ in their images, and which one a post gets must not depend on its group.
            pages = {page["page_id"]: page for page in post["pages"]}
            pages |= {hit["page_id"]: stored[hit["page_id"]] for hit in post["hits"] if hit["page_id"] in stored}
            post["found"] = []
            for hit in post["hits"]:
                fetch = fetches.get(hit["url"], {})
                url = fetch.get("final_url", hit["url"])
                if not (page := pages.get(hit["page_id"] or fetch.get("page_id")) or library.get(hit["url"])):
                    snippet = _snippet_page(url, (hit["title"] or "").strip(), (hit["snippet"] or "").strip())
                    page = snippet.rows["pages"][0] if snippet.rows else {}
                    if not self._excluded.filter.reason(url):
                        inputs = [url, page.get("page_id"), snippet.reason]
                        plan[post["post_id"]].append(self.unit(url or "", inputs, snippet))
                post["found"].append(_found(hit, url, page))
        return plan

    @cached_property
    def _replaced(self) -> dict[str, str]:
        return replaced_pages(self._workspace)

    def _newest(self, page: Row) -> Row:
        newest = self._replaced.get(page["page_id"])
        return stored_pages(self.archive, [newest])[newest] if newest else page


def _found(hit: Row, url: str | None, page: Row) -> Row:
    return {
        "route": hit["route"],
        "url": url,
        "image_url": hit["image_url"],
        "verified_image": hit["image"] if hit["regions"] else None,
        "page_url": page.get("url"),
        "is_brought": hit["provider"] == "recorded" and bool(hit["page_id"]),
        **{name: page.get(name) for name in _OF_THE_PAGE},
    }


def _snippet_page(url: str | None, title: str, snippet: str) -> Outcome:
    text = title if snippet in title else f"{title}\n{snippet}".strip()
    if reason := wall_reason(title, text) if text else "no_text":
        return Outcome.empty(reason)
    return Outcome.ok(pages=[page_row(url, title, text, "snippet")])
