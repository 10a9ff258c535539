"""Merges what the providers find for a post, by its text and by its images."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.workspace.schemas import FOUND_COLUMNS, TEXT, TIME, Table, texts

STAGE = Declaration(
    title="Search",
    finds_evidence=True,
    settings={"search": SearchSettings},
    tables={
        "hits": Table(
            "A search result",
            FOUND_COLUMNS | texts("provider", "page_id") | {"published_at": TIME, "fact_check_rating": TEXT},
            {"route": "`text` or `image`", "rank": "from 1", "page_id": "if the provider had the page"},
        )
    },
)
