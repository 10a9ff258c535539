"""The things that are indexed, and how each is read from the workspace."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.newest import RATING_SITE
from xpose_ray.workspace.parts import list_parts
from xpose_ray.workspace.units import IMPORT_STAGE, Row, imported

SNIPPET_CHARS = 200
# A page's vector is of its title and about this much of its lead.
LEAD_CHARS = 300
PAGES_AT_ONCE = 1024
# Narrows a query to what was imported, which does not grow as posts are built.
IMPORTED = {"recipe": [IMPORT_STAGE]}

# What the user imported as fact-checks has no key. What has one is a provider's answer, or else a page's markup.
_FACT_CHECKS = f"""(
    SELECT md5(concat_ws(chr(0), fact_check_url, claim, rating, title, summary, publisher, reviewed_at,
        markup_of || is_site_imported)) AS id, *
    FROM (
        SELECT *, if(key IS NOT NULL AND recipe != '{digest("calls")}', {RATING_SITE}, NULL) AS markup_of,
            markup_of IN (SELECT {RATING_SITE} FROM stored_fact_checks WHERE key IS NULL) AS is_site_imported
        FROM fact_checks)
    WHERE claim != '' AND fact_check_url IS NOT NULL)"""
_NEWEST_PAGES = "(FROM library_pages ANTI JOIN replaced_pages USING (page_id))"

_answers: dict[str, tuple[object, pa.Table]] = {}


class Document(NamedTuple):
    id: str
    words: str
    """What it is found by."""
    fields: Row
    """JSON values that a search gives back. Its `gist` is the text that is embedded."""


@dataclass(frozen=True)
class Collection:
    name: str
    ids_sql: str
    """An item's `id` changes whenever its content does."""
    read: Callable[[Workspace, Sequence[str]], Iterator[Document]] | None = None
    """None for images, which have no words."""
    contents_sql: str | None = None
    """An `id` for each thing that a search can give back, if that is more than the items."""
    is_imported: bool = True
    """If not, builds add to it too."""

    def ids(self, workspace: Workspace, sql: str | None = None) -> pa.Array:
        found = _of_library(workspace, f"FROM ({sql or self.ids_sql}) ORDER BY id")
        return found["id"].cast(pa.string()).combine_chunks()


def _of_library(workspace: Workspace, sql: str) -> pa.Table:
    """The answer is kept while no part is added. Without the lease, a part could be seen before its outcome."""
    if not workspace.is_writing:
        return workspace.query(sql, about=IMPORTED)
    listed = workspace.store.root, [list_parts(workspace.store, name) for name in ("pages", "fetches", "fact_checks")]
    if (kept := _answers.get(sql)) is None or kept[0] != listed:
        kept = _answers[sql] = listed, workspace.query(sql, about=IMPORTED)
    return kept[1]


def read_pages(workspace: Workspace, ids: Sequence[str]) -> Iterator[Document]:
    query = "SELECT page_id FROM library_pages SEMI JOIN wanted USING (page_id) ORDER BY commit_id, position"
    in_order = workspace.query(query, about=IMPORTED, wanted=string_table(page_id=ids))
    for batch in in_order.to_batches(PAGES_AT_ONCE):
        rows = imported(workspace.versions("pages", "page_id", batch["page_id"].to_pylist(), with_text=True))
        for page in {row["page_id"]: row for row in rows}.values():
            text = page["text"]
            title = page["title"] or ""
            gist = text[:LEAD_CHARS] if text.startswith(title) else f"{title}. {text[:LEAD_CHARS]}"
            fields = {"url": page["url"], "title": page["title"], "snippet": text[:SNIPPET_CHARS], "gist": gist}
            yield Document(page["page_id"], f"{title}\n{text}", fields)


def _read_fact_checks(workspace: Workspace, ids: Sequence[str]) -> Iterator[Document]:
    query = f"""SELECT id, fact_check_url, claim, rating, title, summary, publisher, epoch(reviewed_at) AS reviewed_s,
        markup_of, is_site_imported FROM {_FACT_CHECKS} SEMI JOIN wanted USING (id) ORDER BY id"""
    for batch in workspace.query(query, about=IMPORTED, wanted=string_table(id=ids)).to_batches(PAGES_AT_ONCE):
        for row in batch.to_pylist():
            words = "\n".join(filter(None, (row[name] for name in ("claim", "title", "summary"))))
            yield Document(row.pop("id"), words, row | {"gist": row["claim"]})


# A replaced page is still found by its words, and leads to the version that replaced it.
PAGES = Collection(
    "pages",
    "SELECT page_id AS id FROM library_pages",
    read_pages,
    "SELECT concat_ws(' ', page_id, replaced_by) AS id FROM library_pages LEFT JOIN replaced_pages USING (page_id)",
)
ILLUSTRATED_PAGES = Collection(
    "illustrated-pages", f"SELECT page_id AS id FROM {_NEWEST_PAGES} WHERE len(images) > 0", read_pages
)
FACT_CHECKS = Collection("fact-checks", f"SELECT id FROM {_FACT_CHECKS}", _read_fact_checks, is_imported=False)
# A blank image has no hash, and would match every other blank one.
PHOTOS_ON_PAGES = f"""(
    FROM (SELECT page_id, url, title, published_at, unnest(images) AS id, unnest(image_hashes) AS hash
        FROM {_NEWEST_PAGES})
    WHERE hash IS NOT NULL)"""
PHOTOS = Collection(
    "photos",
    f"SELECT DISTINCT id FROM {PHOTOS_ON_PAGES}",
    contents_sql=f"SELECT concat_ws(' ', id, page_id, published_at) AS id FROM {PHOTOS_ON_PAGES}",
)
COLLECTIONS = (PAGES, ILLUSTRATED_PAGES, FACT_CHECKS, PHOTOS)


def replaced_pages(workspace: Workspace) -> dict[str, str]:
    """The id of the newest version, by that of each older one."""
    rows = _of_library(workspace, "SELECT page_id, replaced_by FROM replaced_pages ORDER BY ALL")
    return dict(zip(*rows.to_pydict().values(), strict=True))
