"""The `local` provider: the library's pages, by a post's words, its meaning and its photos."""

from typing import TYPE_CHECKING

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.library.text_search import TextSearch

if TYPE_CHECKING:
    from xpose_ray.library.photo_search import PhotoSearch


def pages_by_text(search: TextSearch, query: str, limit: int) -> list[Hit]:
    pages = {page_id: search.words.fields(page_id) for page_id in search.find(query, limit)}
    return [Hit("local", query, p["url"], p["title"], p["snippet"], page_id=page_id) for page_id, p in pages.items()]


def pages_by_photo(search: "PhotoSearch", blob: str, data: bytes) -> list[Hit]:
    return [
        Hit("local", blob, page["url"], page["title"], image=image, page_id=page["page_id"], regions=[*ours, *theirs])
        for page, image, (ours, theirs) in search.find(data)
    ]
