"""Groups posts that have the same image, or nearly the same text."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa

from xpose_ray.errors import ItemError
from xpose_ray.text.duplicates import groups_sharing, image_groups, joined, text_groups
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

# Each image is compared with at most this many unlike ones, which keeps a crowd of lookalike screenshots linear.
MAX_COMPARED = 16


def post_groups(workspace: Workspace, posts: pa.Table) -> np.ndarray:
    """A number for each post, which it shares with those that have nearly its `text`, or one of its photos."""
    texts = [text or "" for text in posts["text"].to_pylist()]
    return joined(text_groups(texts), photo_groups(workspace, posts.drop_columns("text").to_pylist()))


def photo_groups(workspace: Workspace, posts: Sequence[Row]) -> np.ndarray:
    """A group number for each post, from its `images` and `image_hashes`. Hashes propose, and the pixels decide."""
    owned = [zip(post["images"] or (), post["image_hashes"] or (), strict=False) for post in posts]
    blobs_of = [{blob: looks for blob, looks in own if looks} for own in owned]
    hashes = dict(sorted(pair for own in blobs_of for pair in own.items()))
    alike = defaultdict(list)
    for blob, group in zip(hashes, image_groups([[looks] for looks in hashes.values()]).tolist(), strict=True):
        alike[group].append(blob)
    first_copy: dict[str, str] = {}
    for blobs in (blobs for blobs in alike.values() if len(blobs) > 1):
        first_copy |= _first_copies(workspace, blobs)
    return groups_sharing([[first_copy.get(blob, blob) for blob in own] for own in blobs_of])


def _first_copies(workspace: Workspace, blobs: Sequence[str]) -> dict[str, str]:
    from xpose_ray.library.photo_matching import Photo, match_photos

    photo = lru_cache(MAX_COMPARED + 1)(lambda blob: Photo.of(workspace.read_blob(blob)))
    firsts: list[str] = []
    found = {}
    for blob in blobs:
        with suppress(ItemError, FileNotFoundError):
            found[blob] = next((f for f in firsts[-MAX_COMPARED:] if match_photos(photo(blob), photo(f))), blob)
            firsts += [blob] * (found[blob] == blob)
    return found
