"""Merges what the providers find for a post, by its text and by its images."""

import pyarrow as pa

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration, Needs
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.library.settings import LibrarySettings
from xpose_ray.workspace.current import committed
from xpose_ray.workspace.schemas import FOUND_COLUMNS, NUMBER, TEXT, TIME, Table, texts


def _needs(settings: AllSettings) -> Needs:
    library = settings[LibrarySettings]
    models: Needs = {"library.text_encoder": library.text_encoder, "library.image_encoder": library.image_encoder}
    return models if library.vectors and settings[SearchSettings].enabled else {}


STAGE = Declaration(
    needs=_needs,
    title="Search",
    finds_evidence=True,
    settings={"search": SearchSettings, "library": LibrarySettings},
    tables={
        "hits": Table(
            "A search result",
            FOUND_COLUMNS
            | texts("provider", "page_id")
            | {"published_at": TIME, "fact_check_rating": TEXT, "regions": pa.list_(NUMBER)}
            | texts("replaced_page_id", "replaced_text"),
            {
                "replaced_text": "what an [earlier version](library.md#corrections) said, and this one does not",
                "route": "`text` or `image`",
                "rank": "from 1",
                "page_id": "if the provider had the page",
                "regions": "a [verified photo's](library.md#photos) left, top, right and bottom, from 0 to 1, in the "
                "post's image and then in `image`",
            },
        ),
        "photo_views": Table(
            "The vectors by which a post's photo is looked for in the [library](library.md#photos)",
            texts("image", "method") | {"vectors": pa.list_(pa.list_(pa.float32()))},
            {"image": "a blob"},
            views={"photo_views": committed("photo_views", "latest_outcomes")},
            found_by=("image",),
        ),
        "photo_comparisons": Table(
            "A post's photo, compared with one of the library's",
            texts("image", "other_image", "method") | {"regions": pa.list_(NUMBER)},
            {"regions": "as in `hits`; null if they are different photos"},
            views={"photo_comparisons": committed("photo_comparisons", "latest_outcomes")},
            found_by=("image",),
        ),
    },
)
