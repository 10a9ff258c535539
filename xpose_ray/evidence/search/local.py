"""The `local` provider: the library's pages, by a post's words, its meaning and its photos."""

from typing import TYPE_CHECKING

import numpy as np

from xpose_ray.engine.stage import Archive
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.library.text_search import TextSearch
from xpose_ray.workspace.units import Row

if TYPE_CHECKING:
    from xpose_ray.library.photo_search import PhotoSearch


def pages_by_text(search: TextSearch, query: str, limit: int) -> list[Hit]:
    pages = {page_id: search.words.fields(page_id) for page_id in search.find(query, limit)}
    return [Hit("local", query, p["url"], p["title"], p["snippet"], page_id=page_id) for page_id, p in pages.items()]


def pages_by_photo(search: "PhotoSearch", archive: Archive, blob: str, learnt: dict[str, list[Row]]) -> list[Hit]:
    """What was worked out for this photo before is not worked out again. The rest is added to `learnt`, by table."""
    from xpose_ray.library.photo_matching import Match, Region
    from xpose_ray.library.photo_search import Known

    def earlier(table: str, method: str) -> list[Row]:
        return [row for row in archive.versions(table, "image", [blob]) if row["method"] == method]

    views = next((np.array(row["vectors"], np.float32) for row in earlier("photo_views", search.view_method)), None)
    compared = {row["other_image"]: row["regions"] for row in earlier("photo_comparisons", search.match_method)}
    known = Known(views, {other: own and Match(Region(*own[:4]), Region(*own[4:])) for other, own in compared.items()})
    found = search.find(archive.read_blob(blob), known)
    if views is None and known.views is not None:
        learnt["photo_views"].append({"image": blob, "method": search.view_method, "vectors": known.views.tolist()})
    learnt["photo_comparisons"] += [
        {
            "image": blob,
            "other_image": other,
            "method": search.match_method,
            "regions": match and [*match[0], *match[1]],
        }
        for other, match in known.matches.items()
        if other not in compared
    ]
    return [
        Hit("local", blob, page["url"], page["title"], image=image, page_id=page["page_id"], regions=[*ours, *theirs])
        for page, image, (ours, theirs) in found
    ]
