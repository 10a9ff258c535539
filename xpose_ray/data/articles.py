"""The step that extracts articles. It loads no model, so Ray Data joins it to the reads and writes around it."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa

from xpose_ray.errors import ItemError
from xpose_ray.pipelines.steps import ERROR, NO_INPUT, Column, Row, Step
from xpose_ray.web.extractor import Extractor
from xpose_ray.web.settings import FetchSettings

TIME = pa.timestamp("us", tz="UTC")
ARTICLE = {
    "text": pa.string(),
    "title": pa.string(),
    "published_at": TIME,
    "modified_at": TIME,
    "is_fact_check": pa.bool_(),
}

_extractor = cache(Extractor)


class Extract(Step):
    name = "extract"
    adds = ARTICLE

    def __init__(self, settings: FetchSettings, html: str, url: str) -> None:
        self.reads = {"html": Column(html, "HTML"), "url": Column(url, "text", is_required=url != "url")}
        self._timeout_s, self._max_mib = settings.extract_timeout_s, settings.max_page_mib

    def results(self, rows: Sequence[Row]) -> list[Row]:
        return [self._article(row["html"], row["url"]) for row in rows]

    def _article(self, html: bytes | str | None, url: str | None) -> Row:
        if not (page := html.encode() if isinstance(html, str) else html):
            return {ERROR: ItemError(NO_INPUT)}
        if len(page) > self._max_mib * 2**20:
            return {ERROR: ItemError("too_large", f"over {self._max_mib:g} MiB")}
        try:
            article = _extractor(self._timeout_s).extract(page, url)
        except ItemError as error:
            return {ERROR: error}
        return {ERROR: ItemError(article.dropped)} if article.dropped else article.page_row(url)
