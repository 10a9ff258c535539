"""The `local` provider: the library's pages by a post's words, meaning and photos, and what they once said."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from xpose_ray.engine.stage import Archive
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.library.text_search import TextSearch
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.posts import sentences_of
from xpose_ray.text.sentences import sentence_spans
from xpose_ray.workspace.units import Row

if TYPE_CHECKING:
    from xpose_ray.library.photo_search import PhotoSearch

MIN_SHARED_TERMS = 0.5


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
    for other, match in known.matches.items():
        if other not in compared:
            pair = {"image": blob, "other_image": other, "method": search.match_method}
            learnt["photo_comparisons"].append(pair | {"regions": match and [*match[0], *match[1]]})
    return [
        Hit("local", blob, page["url"], page["title"], image=image, page_id=page["page_id"], regions=[*ours, *theirs])
        for page, image, (ours, theirs) in found
    ]


def withdrawn_sentence(archive: Archive, page_id: str, older: Sequence[str], queries: Sequence[str]) -> Row:
    """As columns of `hits`, the sentence closest to the queries that only the page's older versions have."""
    pages: Mapping[str, Row] = stored_pages(archive, [page_id, *older], with_text=True)
    wanted = [key_terms(sentence) for query in queries for sentence in sentences_of(query)]
    gone = [
        (max((share(terms, key_terms(sentence)) for terms in wanted), default=0), sentence, old)
        for old in older
        for sentence in (pages[old]["text"][start:end] for start, end in sentence_spans(pages[old]["text"]))
        if sentence not in pages[page_id]["text"]
    ]
    closeness, sentence, old = max(gone, default=(0, None, None))
    return {"replaced_page_id": old, "replaced_text": sentence} if closeness >= MIN_SHARED_TERMS else {}
