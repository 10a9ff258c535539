"""Finds a photo on the library's pages. Hashes and vectors propose, and only a verified match is given."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from xpose_ray.common.images import MAX_HASH_BITS, load_image, perceptual_hash
from xpose_ray.encoders.settings import ImageModel
from xpose_ray.engine.stage import grouped
from xpose_ray.library.collections import IMPORTED, PHOTOS_ON_PAGES
from xpose_ray.library.index import LibraryIndex, embed_photos
from xpose_ray.library.photo_matching import SIDE_PX, Match, Photo, match_photos
from xpose_ray.workspace.units import Row

# Raise it when a change to the views or to the matching should have photos compared again.
MATCHING_VERSION = 2
MIN_COSINE = 0.4
MAX_CANDIDATES = 40
# Candidates come likeliest first, so after this many that do not match, the rest are not tried.
MAX_MISSES = 8
KEPT_PHOTOS = 256
# The whole image, and the parts of it where a collage or a screenshot would have the photo.
_VIEWS = ((0, 0, 1, 1), (0, 0, 0.5, 0.6), (0.5, 0, 1, 0.6), (0, 0.4, 0.5, 1), (0.5, 0.4, 1, 1), (0.05, 0.3, 0.95, 0.75))


class Appearance(NamedTuple):
    page: Row
    """Its `page_id`, `url`, `title` and `published_at`."""
    image: str
    """The blob of the page's copy."""
    match: Match


@dataclass
class Known:
    """What is known of one photo, whatever the library holds. A search adds to it."""

    views: np.ndarray | None = None
    matches: dict[str, Match | None] = field(default_factory=dict)
    """By the blob of each image that it has been compared with."""


class PhotoSearch:
    def __init__(self, index: LibraryIndex) -> None:
        workspace = index.workspace
        on_pages = workspace.query(f"FROM {PHOTOS_ON_PAGES} ORDER BY id, page_id", about=IMPORTED)
        self._pages = grouped(on_pages.to_pylist(), "id")
        self.match_method, self.view_method = str(MATCHING_VERSION), f"{MATCHING_VERSION} {index.vectors_recipe}"
        self._blobs = list(self._pages)
        self._hashes = np.array([int(pages[0]["hash"], 16) for pages in self._pages.values()], np.uint64)
        self._vectors, self._encoder = index.vectors(), index.encoder
        self._photo = lru_cache(KEPT_PHOTOS)(lambda blob: Photo.of(workspace.read_blob(blob)))

    def find(self, data: bytes, known: Known | None = None) -> list[Appearance]:
        """The earliest first."""
        if not (looks := perceptual_hash(data)):
            return []
        image = load_image(data, SIDE_PX)
        photo, known, matches = Photo(image), known or Known(), dict[str, Match | None]()
        for candidates in (self._by_hash(looks), self._by_vector(image, known)):
            misses = 0
            for blob in (blob for blob in candidates if blob not in matches and misses < MAX_MISSES):
                if blob not in known.matches:
                    known.matches[blob] = match_photos(photo, self._photo(blob))
                matches[blob] = known.matches[blob]
                misses += not matches[blob]
        found = [
            Appearance(page, blob, match) for blob, match in matches.items() if match for page in self._pages[blob]
        ]
        return sorted(found, key=lambda each: (each.page["published_at"] is None, each.page["published_at"] or 0))

    def _by_hash(self, looks: str) -> list[str]:
        distances = np.bitwise_count(self._hashes ^ np.uint64(int(looks, 16)))
        near = np.flatnonzero(distances <= MAX_HASH_BITS)
        return [self._blobs[row] for row in near[np.argsort(distances[near], kind="stable")[:MAX_CANDIDATES]]]

    def _by_vector(self, image: Image.Image, known: Known) -> list[str]:
        if not (self._vectors and isinstance(self._encoder, ImageModel)):
            return []
        if known.views is None:
            views = [image.crop(tuple(np.multiply(view, image.size * 2).round().tolist())) for view in _VIEWS]
            known.views = embed_photos(self._encoder, views).astype(np.float32)
        return self._vectors.nearest(known.views, MAX_CANDIDATES, MIN_COSINE)
