"""The page that lists the library."""

from functools import lru_cache

import pyarrow as pa
from aiohttp import web

from xpose_ray.reviewing import views
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.service.screens import Pager
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.parts import list_parts

ITEMS_PER_PAGE = 50

# By kind: the table that it is stored in, and its items. An item's `name` is what removes it.
_KINDS = {
    "pages": (
        "pages",
        """SELECT coalesce(url, page_id) AS name, title, coalesce(url, imported_from) AS source, NULL AS rating,
            NULL AS publisher, published_at FROM library_pages ANTI JOIN replaced_pages USING (page_id)""",
    ),
    "fact-checks": (
        "fact_checks",
        """SELECT fact_check_url AS name, claim AS title, fact_check_url AS source, rating, publisher,
            reviewed_at AS published_at FROM fact_checks""",
    ),
}
_MATCHING = """
    SELECT place FROM items WHERE list_bool_and(list_transform(
        regexp_split_to_array(lower(strip_accents($words)), '\\s+'), lambda word: contains(words, word)))
    ORDER BY place"""


def kind_of(request: web.Request) -> str:
    if (kind := request.query.get("kind", "pages")) not in _KINDS:
        raise web.HTTPNotFound(text="The library has pages and fact-checks.")
    return kind


def library_page(state: ReviewState, request: web.Request, _: views.Form) -> web.Response:
    snapshot, kind, filters = state.current(), kind_of(request), views.filters_of(request.query)
    # The snapshot's counts tell when the parts that another process has written come to count.
    version = (*list_parts(state.workspace.store, _KINDS[kind][0]), *snapshot.library.values())
    items = _items(state.workspace, kind, version)
    places = snapshot.table(_MATCHING, items=items, words=filters.q)["place"] if filters.q else items["place"]
    pager = Pager(len(places), filters.page, ITEMS_PER_PAGE)
    shown = [items.slice(place, 1).to_pylist()[0] for place in places[pager.shown].to_pylist()]
    return views.page(state, snapshot, "library.html", kind=kind, q=filters.q, items=shown, pager=pager)


@lru_cache(maxsize=len(_KINDS))
def _items(workspace: Workspace, kind: str, version: object) -> pa.Table:
    """The last added first. They are kept while the `version` stands, since a million take seconds to list."""
    return workspace.query(
        f"""SELECT *, lower(strip_accents(concat_ws(' ', title, source, rating, publisher))) AS words,
            row_number() OVER () - 1 AS place FROM ({_KINDS[kind][1]} ORDER BY run_id DESC, commit_id, position)"""
    )
