"""Captions: one unit for each post and page that its image found, whether or not the page gave a quote."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xpose_ray.common.event_loop import gather
from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Plan, grouped
from xpose_ray.errors import ItemError
from xpose_ray.evidence.captions import CaptionsSettings
from xpose_ray.evidence.captions.descriptions import caption_lines, describe, useful_texts
from xpose_ray.evidence.captions.pictures import Picture, absolute, locate, page_pictures
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.crawling_stage import CrawlingStage
from xpose_ray.web.crawl.crawler import IMAGE_TYPES, Crawler
from xpose_ray.web.extract import is_pdf
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit, imported

# Part of the recipe: raise it when a change in `evidence.captions` should redo stored captions.
CAPTIONS_VERSION = 2
MAX_STORED_COMPARED = 12


class CaptionTask(NamedTuple):
    post_id: str
    page_id: str
    url: str | None
    title: str | None
    html: str | None
    """Its blob."""
    image_urls: Sequence[str]
    """Where the post's image is known to be."""
    images: Sequence[str]
    """The blobs of the post's images."""
    stored: Sequence[tuple[str, str]]
    """The blob and the address of each of the page's images that the workspace has, and that may be the post's."""
    max_downloads: int


class CaptionsStage(CrawlingStage):
    name = "captions"
    reads = ("found", "fetches", "excerpts", SETBACKS)
    writes = ("excerpts",)
    content_types = IMAGE_TYPES

    def __init__(self, context: Context) -> None:
        super().__init__(context, context.settings[CaptionsSettings])
        self._max_downloads = context.settings[CaptionsSettings].max_image_downloads
        self.recipe = digest(self.name, CAPTIONS_VERSION)
        self.summary = "title and caption of each page found by image"
        self.plan_inputs = self._max_downloads

    def plan(self, posts: Sequence[Row]) -> Plan:
        ids = {page["page_id"] for post in posts for page in _found_by_image(post) if page["imported_from"]}
        saved = [fetch for fetch in imported(self.archive.versions("fetches", "page_id", ids)) if fetch["html"]]
        by_page = grouped(saved, "page_id")
        return {post["post_id"]: self._units(post, by_page) for post in posts}

    def _units(self, post: Row, saved: Mapping[str, Sequence[Row]]) -> list[Unit]:
        units, found, fetches = [], _found_by_image(post), _readable_fetches(post)
        for page_id, page in {page["page_id"]: page for page in found}.items():
            item_id = f"{post['post_id']} {(url := page['url']) or page_id}"
            page = page | _html_of(page_id, url, [*saved[page_id], *fetches])
            quoted = (quote["text"] for quote in post["excerpts"] if quote["page_id"] == page_id)
            if reason := self._excluded.filter.reason(url):
                units.append(self.skip(item_id, reason))
            elif not page["html"] and page["title"] and any(page["title"] in text for text in quoted):
                units.append(self.skip(item_id, "already_quoted"))
            else:
                task = self._task(post, page, url, [hit for hit in found if hit["page_id"] == page_id])
                units.append(self.unit(item_id, task, task))
        return units

    def _task(self, post: Row, page: Row, url: str | None, hits: Sequence[Row]) -> CaptionTask:
        verified = {hit["verified_image"] for hit in hits} - {None}
        sources = dict(zip(page["images"] or (), page["image_sources"] or (), strict=False))
        image_urls = [
            *filter(None, (hit["image_url"] for hit in hits)),
            *(source for source in post["image_sources"] or () if "://" in (source or "")),
            *(source for blob, source in sources.items() if blob in verified),
        ]
        images, stored = post["images"], [] if verified else list(sources.items())[:MAX_STORED_COMPARED]
        may_download = (page["downloaded"] and self._live) or self._fetch.download_unsaved
        limit = self._max_downloads if images and page["html"] and may_download else 0
        return CaptionTask(
            post["post_id"], page["page_id"], url, page["title"], page["html"], image_urls, images, stored, limit
        )

    def _shows(self, task: CaptionTask, data: bytes) -> bool:
        """Whether the image is one of the post's."""
        from xpose_ray.library.photo_matching import Photo, match_photos

        try:
            other = Photo.of(data)
        except ItemError:
            return False
        return any(match_photos(Photo.of(self.archive.read_blob(blob)), other) for blob in task.images)

    def _addresses(self, task: CaptionTask) -> list[str]:
        copies = [source for blob, source in task.stored if self._shows(task, self.archive.read_blob(blob))]
        return [absolute(url, task.url) for url in [*task.image_urls, *copies]]

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        return self.dealt(units, lambda unit: unit.task.url or "")

    async def crawl(self, crawler: Crawler, units: Sequence[Unit]) -> list[Outcome]:
        # A page's tree is large, and stays in memory while its images download.
        open_pages = asyncio.Semaphore(self._fetch.concurrency)

        async def do(task: CaptionTask) -> Outcome:
            async with open_pages:
                return await self._caption(crawler, task)

        return await gather(do(unit.task) for unit in units)

    async def _caption(self, crawler: Crawler, task: CaptionTask) -> Outcome:
        pictures = await asyncio.to_thread(self._pictures, task)
        copies, error = locate(pictures, await asyncio.to_thread(self._addresses, task)), None
        # A copy with no words, such as a video's still, can have a captioned twin under another name.
        if not useful_texts(describe(copies, pictures)):
            twins, error = await self._locate_by_looks(crawler, [p for p in pictures if p not in copies], task)
            copies += twins
        lines = caption_lines(task.title, describe(copies, pictures))
        caption = {"post_id": task.post_id, "page_id": task.page_id, "route": "image", "kind": "caption"}
        rows = {"excerpts": [{**caption, "text": "\n".join(lines)}]} if lines else {}
        if error:
            return Outcome.failed(error, **rows)
        return Outcome.ok(**rows) if rows else Outcome.empty("no_caption")

    def _pictures(self, task: CaptionTask) -> list[Picture]:
        from trafilatura import load_html

        # No child process is needed: extraction has already parsed this HTML within its time limit.
        html = self.archive.read_html(task.html) if task.html else b""
        tree = load_html(html) if html and not is_pdf(html) else None
        return [] if tree is None else page_pictures(tree, task.url)

    async def _locate_by_looks(
        self, crawler: Crawler, pictures: Sequence[Picture], task: CaptionTask
    ) -> tuple[list[Picture], ItemError | None]:
        """The copies; or none, with the fault if a later try might find some."""
        likeliest = sorted(pictures, key=lambda p: (not p.element.xpath("ancestor::figure"), not p.element.get("alt")))
        urls = list(dict.fromkeys(filter(None, (picture.photo_url for picture in likeliest))))
        passing_fault = None
        for url in urls[: task.max_downloads]:
            got = await crawler.fetch(url)
            if got.error and got.error.retryable:
                passing_fault = got.error
            if await asyncio.to_thread(self._shows, task, got.body or b""):
                return locate(pictures, [url]), None
        return [], passing_fault


def _found_by_image(post: Row) -> list[Row]:
    return [page for page in post["found"] if page["route"] == "image" and page["page_id"]]


def _readable_fetches(post: Row) -> list[Row]:
    """A gallery has no article, and so is a snippet page, but its HTML still has captions. That of a wall has none."""
    galleries = {setback["key"] for setback in post[SETBACKS] if setback["reason"] == "no_text"}
    return [row for row in post["fetches"] if row["html"] and (row["page_id"] or row["key"] in galleries)]


def _html_of(page_id: str, url: str | None, fetches: Sequence[Row]) -> Row:
    """Other posts' fetches are not among these, so that a post's keys do not depend on which are built with it."""
    own = (row for row in fetches if (row["page_id"] == page_id if row["page_id"] else row["final_url"] == url))
    fetch = min(own, key=lambda row: row["html"], default=None)
    return {"html": fetch and fetch["html"], "downloaded": bool(fetch and fetch["status"] is not None)}
