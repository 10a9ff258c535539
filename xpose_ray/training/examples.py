"""Posts and their evidence as numpy arrays, which Ray shares between processes without copying.

N posts, E evidence items in the pool, K slots on each route, Q cues; Dt, Di and De are the text, image and evidence
widths.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xpose_ray.detectors.settings import ROUTES, DetectorSettings
from xpose_ray.detectors.widths import Widths

__all__ = ["Examples", "Widths"]

# The most numbers that reranking gathers from the pool at a time.
RERANK_CHUNK = 1 << 21


@dataclass(frozen=True, eq=False)
class Examples:
    """The arrays may be read-only, and nothing writes to them."""

    text: np.ndarray
    """float32 [N, Dt]."""
    image: np.ndarray
    """float32 [N, Di], zeros for a post with no image."""
    has_image: np.ndarray
    """bool [N]."""
    text_query: np.ndarray
    """float32 [N, De], which the text route's evidence is reranked against."""
    image_query: np.ndarray
    """float32 [N, De], which the image route's evidence is reranked against."""
    text_image_cosine: np.ndarray
    """float32 [N], 0 where there is no image or the two share no space."""
    evidence: np.ndarray
    """float32 [E, De], the pool."""
    cues: np.ndarray
    """float32 [E, Q]: what a fact-checker would note about each item and its post, in the order of `CUES`."""
    slots: np.ndarray
    """int32 [N, 2, K], rows of the pool in search order, for the text route and then the image route; -1 pads."""
    labels: np.ndarray
    """int64 [N], -1 for an unlabelled post."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def widths(self) -> Widths:
        return Widths(self.text.shape[1], self.image.shape[1], self.evidence.shape[1])

    def take(self, rows: ArrayLike | slice) -> Self:
        """The posts picked by row numbers, a mask or a slice, sharing this pool."""
        index = rows if isinstance(rows, slice) else np.asarray(rows)
        if isinstance(index, np.ndarray) and not index.size:
            index = index.astype(np.intp)
        per_post = (field.name for field in fields(self) if field.name not in ("evidence", "cues"))
        return replace(self, **{name: getattr(self, name)[index] for name in per_post})

    def top_slots(self, settings: DetectorSettings) -> np.ndarray:
        """int32 [N, 2, min(m, K)]: the evidence that a detector sees, best first and padding last (section 4.2)."""
        kept = min(settings.m, self.slots.shape[2])
        top = np.full((len(self), len(ROUTES), kept), -1, np.int32)
        queries = (self.text_query, self.image_query if settings.use_image else self.text_query)
        for axis, route in enumerate(ROUTES):
            if kept and route in settings.routes:
                slots = self.slots[:, axis]
                rank = -self._cosines(slots, queries[axis]) if settings.rerank else slots < 0
                # Stable, so that ties stay in search order.
                top[:, axis] = np.take_along_axis(slots, np.argsort(rank, axis=1, kind="stable")[:, :kept], axis=1)
        return top

    def _cosines(self, slots: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """[N, K], -inf at padding. Each row is left scaled by its query's length, which changes no order."""
        cosines = np.full(slots.shape, -np.inf, np.float32)
        posts, places = np.nonzero(slots >= 0)
        step = max(1, RERANK_CHUNK // self.widths.evidence)
        for start in range(0, len(posts), step):
            post, place = posts[start : start + step], places[start : start + step]
            items = self.evidence[slots[post, place]]
            lengths = np.sqrt(np.einsum("id,id->i", items, items))
            cosines[post, place] = np.einsum("id,id->i", items, queries[post]) / np.maximum(lengths, 1e-12)
        return cosines
