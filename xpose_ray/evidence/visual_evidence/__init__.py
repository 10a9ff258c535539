"""Filters by source the images that a post's text found, and fetches them."""

from pydantic import PositiveInt

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.schemas import FLAG, INTEGER, TEXT, TIME, Table, texts

FOUND_IMAGE_COLUMNS = (
    {"post_id": TEXT, "rank": INTEGER} | texts("url", "title", "image_url", "image", "page_id") | {"published_at": TIME}
)


class VisualEvidenceSettings(StageSettings):
    """The images that a post's text finds, from `search.visual_providers`."""

    enabled: bool = False
    """Whether images are searched for, fetched and embedded, and shown to the detectors that take them."""
    results_per_post: PositiveInt = 10
    """Distinct images kept for each post, before they are filtered by source."""


STAGE = Declaration(
    title="Download of images",
    finds_evidence=True,
    settings={"visual_evidence": VisualEvidenceSettings},
    tables={
        "visual_evidence": Table(
            "One of those that passed the source filter and can be read",
            FOUND_IMAGE_COLUMNS | {"final_image_url": TEXT, "is_fact_check": FLAG},
            {"image": "a blob", "final_image_url": "if downloaded"},
            found_by=("image_url",),
        )
    },
    is_in_build=lambda settings: settings[VisualEvidenceSettings].enabled,
)
