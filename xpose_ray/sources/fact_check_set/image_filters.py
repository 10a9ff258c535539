"""Keeps the posts that have an image fit for a set, and one post of each picture."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

from PIL import Image

from xpose_ray.common.images import FORMATS
from xpose_ray.config.imports import FactCheckSetSettings
from xpose_ray.errors import ItemError
from xpose_ray.sources.image_store import Images, ImageStore, stored_name
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post
from xpose_ray.text.duplicates import image_groups

Hashes = list[str | None]


def with_fit_images(
    importer: Importer, post: Post, images: Images, store: ImageStore, settings: FactCheckSetSettings
) -> tuple[Post, Hashes]:
    """The post less its unfit images, and the others' hashes. Raises ItemError if none is left."""
    hashes, faults = {}, []
    for source in post.image_sources:
        blob = images.get(stored_name(source)) or ItemError("image_is_a_clip", stored_name(source))
        if isinstance(blob, ItemError):
            faults.append(blob)
        elif fault := _size_fault(stored_name(source), importer.workspace.read_blob(blob), settings):
            faults.append(fault)
        else:
            hashes[source] = store.hashes[blob]
    if not hashes:
        raise faults[0] if faults else ItemError("text_only")
    for fault in faults:
        importer.report.problems["image_left_out_of_post"].append(f"{post.post_id}: {fault}")
    return replace(post, image_sources=list(hashes)), list(hashes.values())


def later_copies(hashes: Mapping[str, Sequence[str | None]]) -> dict[str, str]:
    """By id, each post that has a near-duplicate of an earlier one's image, with the first that had it."""
    first: dict[int, str] = {}
    groups = image_groups(list(hashes.values())).tolist()
    originals = {post_id: first.setdefault(group, post_id) for post_id, group in zip(hashes, groups, strict=True)}
    return {post_id: original for post_id, original in originals.items() if original != post_id}


def _size_fault(source: str, data: bytes, settings: FactCheckSetSettings) -> ItemError | None:
    size = Image.open(io.BytesIO(data), formats=FORMATS).size
    detail = f"{source} ({size[0]}x{size[1]} pixels)"
    if min(size) < settings.min_image_side_px:
        return ItemError("image_too_small", detail)
    return ItemError("image_too_long", detail) if max(size) > settings.max_image_aspect_ratio * min(size) else None
