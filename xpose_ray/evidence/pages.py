"""The pages that do not ride in a block: the library's, and the text of those that an earlier run got."""

from collections.abc import Collection, Iterable

from xpose_ray.engine.stage import Archive
from xpose_ray.workspace.units import Row, imported


def library_pages(archive: Archive, urls: Collection[str]) -> dict[str, Row]:
    """By URL, without their text."""
    pages = [page for page in imported(archive.versions("pages", "url", urls)) if page["imported_from"]]
    return {page["url"]: page for page in sorted(_best(pages).values(), key=lambda page: page["page_id"], reverse=True)}


def stored_pages(archive: Archive, page_ids: Collection[str], with_text: bool = False) -> dict[str, Row]:
    """By id. The id of a page that was not imported digests its text, so any copy has the right one."""
    return _best(page for page in archive.versions("pages", "page_id", page_ids, with_text) if page["is_latest"])


def texts_in(post: Row) -> dict[str, str | None]:
    """By page id. A page that this run did not download has None."""
    return {page["page_id"]: page["text"] for page in post["pages"]}


def page_texts(archive: Archive, pages: Collection[tuple[str, str | None]]) -> list[str]:
    """Takes each page's id, and its text if the block had it."""
    stored = stored_pages(archive, {page_id for page_id, text in pages if text is None}, with_text=True)
    return [stored[page_id]["text"] if text is None else text for page_id, text in pages]


def _best(pages: Iterable[Row]) -> dict[str, Row]:
    """The copy that the workspace's `pages` shows."""
    ranked = sorted(pages, key=lambda p: (not p["imported_from"], -len(p["images"] or ()), p["key"], p["position"]))
    return {page["page_id"]: page for page in reversed(ranked)}
