"""Merges the images that the providers find for a post's text."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.visual_evidence import FOUND_IMAGE_COLUMNS, VisualEvidenceSettings
from xpose_ray.workspace.schemas import Table, texts

STAGE = Declaration(
    title="Search for images",
    finds_evidence=True,
    tables={
        "visual_hits": Table(
            "An image that a post's text [found](building.md#visual-evidence)",
            FOUND_IMAGE_COLUMNS | texts("provider", "query"),
            {"url": "of its page", "image": "a blob, if the provider had it"},
        )
    },
    is_in_build=lambda settings: settings[VisualEvidenceSettings].enabled,
)
