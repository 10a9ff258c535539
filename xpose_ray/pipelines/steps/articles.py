"""The step that extracts articles. It loads no model, and so needs no actors."""

from collections.abc import Sequence
from functools import cache

from xpose_ray.errors import ItemError
from xpose_ray.pipelines.steps import ERROR, NO_INPUT, Column, Step
from xpose_ray.web.extract import as_document
from xpose_ray.web.extractor import Extractor
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.schemas import FLAG, TEXT, TIME
from xpose_ray.workspace.units import Row

ARTICLE = {"text": TEXT, "title": TEXT, "published_at": TIME, "modified_at": TIME, "is_fact_check": FLAG}

_extractor = cache(Extractor)


class Extract(Step):
    name = "extract"
    adds = ARTICLE

    def __init__(self, settings: FetchSettings, html: str, url: str) -> None:
        self.reads = {"html": Column(html, "HTML"), "url": Column(url, "text", is_required=url != "url")}
        self._settings, self.batch_size = settings, settings.pool.batch_size

    def results(self, rows: Sequence[Row]) -> list[Row]:
        return [self._article(row["html"], row["url"]) for row in rows]

    def _article(self, html: bytes | str | None, url: str | None) -> Row:
        if not (page := html.encode() if isinstance(html, str) else html):
            return {ERROR: ItemError(NO_INPUT)}
        if len(page) > self._settings.max_page_mib * 2**20:
            return {ERROR: ItemError("too_large", f"over {self._settings.max_page_mib:g} MiB")}
        try:
            article = _extractor(self._settings.extract_timeout_s).extract(as_document(page), url)
        except ItemError as error:
            return {ERROR: error}
        return {ERROR: ItemError(article.dropped)} if article.dropped else article.page_row(url)
