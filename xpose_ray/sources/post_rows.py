"""Stores posts with their images, whichever format they were read from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from xpose_ray.errors import ItemError
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import ExportedImage, Images, ImageStore, blobs_of, errors_of
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import MAX_IMAGES_PER_POST, require_short
from xpose_ray.text.languages import detect_language
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.schemas import CORE_TABLES
from xpose_ray.workspace.units import Row

# Sorts after every date.
UNDATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Post:
    post_id: str
    text: str | None
    """None for a post that is known only by its id."""
    image_sources: Sequence[str] = ()
    """Of images or clips: URLs, or paths relative to the folder given to `add_posts`."""
    source_id: str | None = None
    posted_at: datetime | None = None
    language: str | None = None
    label: str | None = None
    split: str | None = None
    helpfulness: float | None = None
    group_id: str | None = None
    evidence_imported: bool = False
    """Whether the data set brings the excerpts, so that no search is made for this post."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    link: str | None = None
    """The page that it is read from. Its `text` is None until that has been opened."""
    exported_images: Mapping[str, ExportedImage] = field(default_factory=dict)
    """By source, for a post that is read from an export."""


def extra_json(extra: Mapping[str, Any]) -> str | None:
    return json.dumps(extra, ensure_ascii=False, default=_json_value) if extra else None


def content_id_of(post: Post, images: Images) -> str:
    return digest(post.text, list(blobs_of(images).values()))


def require_within_limits(post: Post, where: str) -> None:
    require_short(post.text, where)
    if (images := len(post.image_sources)) > MAX_IMAGES_PER_POST:
        raise ItemError("too_many_images", f"{where} has {images:,} images; the limit is {MAX_IMAGES_PER_POST}")


def add_posts(
    importer: Importer, posts: Sequence[Post], folder: File, origin: str, store: ImageStore | None = None
) -> None:
    """A post whose image cannot be had is kept without it, and the image is a counted failure."""
    store = store or ImageStore(importer.workspace, folder, importer.allow_private_addresses)
    within = []
    for post in posts:
        try:
            require_within_limits(post, f"post {post.post_id}")
            within.append(post)
        except ItemError as error:
            importer.report.problems[error.reason].append(error.detail)
    for post, images in zip(within, store.of_posts(within), strict=True):
        row = post_row(post, images)
        row["image_hashes"] = [store.hashes[blob] for blob in row["images"]]
        row |= {"language": post.language or detect_language(post.text or ""), "imported_from": origin}
        importer.add("posts", post.post_id, errors_of(images), posts=[row])


def post_row(post: Post, images: Images) -> Row:
    """The columns that follow from the post and its images' blobs alone."""
    blobs = blobs_of(images)
    # A post with no link is to have the fingerprint that earlier releases gave it.
    names = set(CORE_TABLES["posts"].schema.names) - (set() if post.link else {"link"})
    return {
        **{name: value for name, value in vars(post).items() if name in names},
        "images": list(blobs.values()),
        "image_sources": list(blobs),
        "extra": extra_json(post.extra),
        "content_id": content_id_of(post, images),
    }


def _json_value(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)
