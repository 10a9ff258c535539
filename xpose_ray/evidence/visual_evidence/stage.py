"""Visual evidence: one unit for each image that a post's text found, which is filtered by source and fetched."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence

from xpose_ray.common.event_loop import gather
from xpose_ray.common.images import load_image
from xpose_ray.encoders.settings import EncoderSettings
from xpose_ray.engine.stage import Plan
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.crawling_stage import CrawlingStage
from xpose_ray.evidence.embeddings import EmbeddingsSettings
from xpose_ray.evidence.visual_evidence import FOUND_IMAGE_COLUMNS, VisualEvidenceSettings
from xpose_ray.web.crawl.crawler import IMAGE_TYPES, Crawler
from xpose_ray.web.fact_checks import is_fact_check_url
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

CHECK_AT_PX = 64


class VisualEvidenceStage(CrawlingStage):
    name = "visual_evidence"
    reads = ("visual_hits",)
    writes = ("visual_evidence",)
    content_types = IMAGE_TYPES

    def __init__(self, context: Context) -> None:
        settings = context.settings[VisualEvidenceSettings]
        super().__init__(context, settings)
        if context.settings[EmbeddingsSettings].enabled and context.settings[EncoderSettings].kind == "imported":
            raise SetupError("Visual evidence needs an image encoder. Set encoder.kind to `pair` or `open_clip`.")
        self.recipe = digest(self.name)
        self.summary = f"the top {settings.results_per_post} images; {context.excluded.summary}"

    def plan(self, posts: Sequence[Row]) -> Plan:
        hits = {post["post_id"]: post["visual_hits"] for post in posts}
        earlier = self._downloaded({hit["image_url"] for rows in hits.values() for hit in rows if not hit["image"]})
        return {post_id: [self._unit(hit, earlier.get(hit["image_url"])) for hit in hs] for post_id, hs in hits.items()}

    def _downloaded(self, urls: Collection[str]) -> dict[str, Row]:
        """For any post and under any settings, so that no image is asked for twice."""
        rows = [row for row in self.archive.versions("visual_evidence", "image_url", urls) if row["final_image_url"]]
        return {row["image_url"]: {name: row[name] for name in ("final_image_url", "image")} for row in reversed(rows)}

    def _unit(self, hit: Row, earlier: Row | None) -> Unit:
        item_id = f"{hit['post_id']} {hit['image_url'] or hit['url'] or hit['image']}"
        row = {name: hit[name] for name in FOUND_IMAGE_COLUMNS}
        inputs: list[object] = [str(value) for value in row.values()]
        if not row["image"]:
            # These can refuse a download, which is then worth another try once they change.
            inputs += [self._fetch.allow_private_addresses, self._excluded.digest]
            row |= earlier or {}
        for name in ("url", "image_url", "final_image_url"):
            if reason := self._excluded.filter.reason(row.get(name)):
                return self.skip(item_id, reason)
        if not row["image"] and hit["provider"] not in self._live and not self._fetch.download_unsaved:
            return self.skip(item_id, "no_saved_page")
        return self.unit(item_id, inputs, row)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """The posts that found one image are in one batch, and share its download."""
        by_image = defaultdict(list)
        for unit in units:
            by_image[unit.task["image"] or unit.task["image_url"]].append(unit)
        return [[unit for image in images for unit in by_image[image]] for images in self.dealt(list(by_image), str)]

    async def crawl(self, crawler: Crawler, units: Sequence[Unit]) -> list[Outcome]:
        urls = list({unit.task["image_url"] for unit in units if not unit.task["image"]})
        downloads = dict(zip(urls, await gather(self._download(crawler, url) for url in urls), strict=True))
        hits = (unit.task for unit in units)
        return [self._outcome(hit, {} if hit["image"] else downloads[hit["image_url"]]) for hit in hits]

    async def _download(self, crawler: Crawler, url: str) -> Row | Outcome:
        """The image's columns, with its bytes stored so that none wait in memory; or the outcome, if there is none."""
        got = await crawler.fetch(url)
        if got.excluded:
            return Outcome.skipped(got.excluded)
        if got.error:
            return Outcome.failed(got.error)
        if got.content_type not in IMAGE_TYPES:
            return Outcome.empty("not_an_image")
        return {"final_image_url": got.final_url, "image": await asyncio.to_thread(self.archive.put_blob, got.body)}

    def _outcome(self, hit: Row, download: Row | Outcome) -> Outcome:
        if isinstance(download, Outcome):
            return download
        row = {**hit, **download, "is_fact_check": is_fact_check_url(hit["url"])}
        try:
            load_image(self.archive.read_blob(row["image"]), CHECK_AT_PX)
        except ItemError as error:
            return Outcome.failed(error)
        return Outcome.ok(visual_evidence=[row])
