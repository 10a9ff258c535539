"""Extracts saved pages into the library, and again from their stored HTML when extraction has changed."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

from xpose_ray.common.images import perceptual_hash
from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import ItemError
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.saved_pages import SavedPage
from xpose_ray.web.extract import EXTRACTION_VERSION
from xpose_ray.web.extractor import Extractor
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.newest import SAVED_MARKUP
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Row, Unit

PAGES_AT_ONCE, PAGES_PER_COMMIT = 64, 512

# An import's `fetches` row says which version of extraction last read its HTML.
_RECIPE = digest("pages", EXTRACTION_VERSION)
_EARLIER_RECIPES = [IMPORT_STAGE, *(digest("pages", version) for version in range(EXTRACTION_VERSION))]
_OUTDATED = """
    SELECT key, f.url, f.html, f.fetched_at, o.item_id AS origin
    FROM stored_fetches f JOIN import_outcomes o USING (key, commit_id)
    WHERE f.html IS NOT NULL ORDER BY commit_id, f.position"""
# Not only current rows: a page that one version dropped gets its images back if the next one keeps it.
_IMAGES = """
    SELECT key, images, image_sources, saved_at, published_at, modified_at, date_source
    FROM stored_pages SEMI JOIN outdated USING (key) ORDER BY commit_id"""
DATES = ("published_at", "modified_at", "date_source")


def add_saved_pages(importer: Importer, pages: Iterator[SavedPage], timeout_s: float) -> None:
    for unit, outcome in extracted(importer.workspace, pages, timeout_s, importer.is_unchanged):
        importer.publish(unit, outcome)


def page_key(url: str | None, html: bytes) -> str:
    return _unit_of(SavedPage("", html, url), 0).key


def _unit_of(page: SavedPage, timeout_s: float) -> Unit:
    identity = page.origin if page.error else [page.url, content_id(page.html)]
    content = [EXTRACTION_VERSION, timeout_s, page.images, *map(str, page.dates.values())]
    return Importer.unit("pages", identity, page.origin, content)


def extract_outdated_pages(workspace: Workspace, run_id: str, timeout_s: float) -> None:
    """Needs the lease, and none of the imported files. The earlier rows stay stored."""
    outdated = workspace.query(_OUTDATED, about={"recipe": _EARLIER_RECIPES})
    if not len(outdated):
        return
    stored = workspace.query(_IMAGES, outdated=outdated).to_pylist()
    latest = {row["key"]: row for row in stored}
    given = {row["key"]: {name: row[name] for name in DATES} for row in stored if row["date_source"] == "import"}

    def as_saved(fetch: Row) -> SavedPage:
        row = latest.get(fetch["key"], {"images": [], "image_sources": [], "saved_at": None})
        images = dict(zip(row["images"], row["image_sources"] or row["images"], strict=True))
        page = SavedPage(fetch["origin"], workspace.read_html(fetch["html"]), fetch["url"], images, fetch["fetched_at"])
        return replace(page, saved_at=row["saved_at"], dates=given.get(fetch["key"], {}))

    pages = map(as_saved, outdated.to_pylist())
    for results in in_groups(extracted(workspace, pages, timeout_s, lambda unit: False), PAGES_PER_COMMIT):
        # A page that takes too long today keeps the text that it has.
        workspace.publish(run_id, IMPORT_STAGE, [result for result in results if result[1].status != "failed"])


def extracted(
    workspace: Workspace, pages: Iterator[SavedPage], timeout_s: float, is_unchanged: Callable[[Unit], bool]
) -> Iterator[tuple[Unit, Outcome]]:
    def extract(page: SavedPage) -> Outcome:
        if page.error:
            return Outcome.failed(page.error)
        try:
            article = extractor.extract(page.html, page.url)
        except ItemError as error:
            return Outcome.failed(error)
        fetch = {"url": page.url, "final_url": page.url, "fetched_at": page.fetched_at, "recipe": _RECIPE}
        fetch["html"] = workspace.put_html(page.html)
        ratings = [row | {"recipe": SAVED_MARKUP} for row in article.ratings(page.url or page.origin)]
        if article.dropped:
            return Outcome.empty(article.dropped, fetches=[fetch], fact_checks=ratings)
        row = article.page_row(page.url) | _image_columns(workspace, page) | page.dates
        row |= {"imported_from": page.origin, "captured_at": page.fetched_at, "saved_at": page.saved_at}
        rows = {"pages": [row], "fetches": [{**fetch, "page_id": row["page_id"]}], "fact_checks": ratings}
        unread = ItemError("claim_review_unreadable", "its ClaimReview markup is damaged, or names no claim")
        return Outcome("ok", rows=rows, errors=[unread] * article.has_unread_review)

    with closing(Extractor(timeout_s)) as extractor, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        for batch in in_groups(pages, PAGES_AT_ONCE):
            units = ((_unit_of(page, timeout_s), page) for page in batch)
            new = [(unit, page) for unit, page in units if page.error or not is_unchanged(unit)]
            yield from zip([unit for unit, _ in new], threads.map(extract, [page for _, page in new]), strict=True)


def _image_columns(workspace: Workspace, page: SavedPage) -> Row:
    hashes = {}
    for blob in page.images:
        # Pages are full of spacers and vector icons, which are no loss.
        with suppress(ItemError):
            hashes[blob] = perceptual_hash(workspace.read_blob(blob))
    sources = [page.images[blob] for blob in hashes]
    return {"images": list(hashes), "image_sources": sources, "image_hashes": list(hashes.values())}
