"""Posts and their evidence as numpy arrays, which Ray shares between processes without copying.

N posts, K slots on each route; Di is the image width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from xpose_ray.common.routes import ROUTES
from xpose_ray.detectors.inputs import PostVectors, Widths
from xpose_ray.detectors.settings import DetectorSettings

# The most numbers that reranking gathers from the pool at a time.
RERANK_CHUNK = 1 << 21
# The most cosines between posts that are held at a time.
NEIGHBOURS_CHUNK = 1 << 23


@dataclass(frozen=True, eq=False)
class Examples(PostVectors[np.ndarray]):
    """`evidence` is a pool, and it and `visual` are in search order until `seen_by`. The arrays may be read-only."""

    slots: np.ndarray
    """int32 [N, 2, K], rows of the pool, for the text route and then the image route; -1 pads."""

    @property
    def widths(self) -> Widths:
        return Widths(self.text.shape[1], self.image.shape[1], self.evidence.shape[1])

    def per_post(self) -> dict[str, np.ndarray]:
        """The arrays that have a row for each post, by name."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return {name: array for name, array in arrays.items() if name not in ("evidence", "cues")}

    def take(self, rows: Sequence[int] | np.ndarray | slice) -> Self:
        """The posts picked by row numbers, a mask or a slice, sharing this pool."""
        taken: dict[str, Any] = {name: array[rows] for name, array in self.per_post().items()}
        if self.content is not None:
            taken["content"] = self.content.take(np.arange(len(self))[rows])
        return replace(self, **taken)

    def labelled(self) -> Self:
        return self if (self.labels >= 0).all() else self.take(self.labels >= 0)

    def seen_by(self, settings: DetectorSettings) -> Self:
        """With only what this detector sees. Its evidence and found images come best first, and padding last."""
        seen = self if settings.use_image else self._without_images()
        return replace(
            seen,
            slots=seen._top_slots(settings),
            visual=seen._top_images(settings.m_visual, settings.rerank) if settings.m_visual else None,
        )

    def _without_images(self) -> Self:
        blank = {name: np.zeros_like(getattr(self, name)) for name in ("image", "has_image", "text_image_cosine")}
        return replace(self, image_query=self.text_query, **blank)

    def _top_images(self, count: int, rerank: bool) -> np.ndarray:
        """[N, count, Di]."""
        top, found = np.zeros((len(self), count, self.widths.image), np.float32), self.visual
        if found is not None and found.size:
            lengths = np.linalg.norm(found, axis=2)
            nearness = np.einsum("nvd,nd->nv", found, self.image) / lengths.clip(1e-12)
            order = np.argsort(np.where(lengths > 0, -nearness * rerank, np.inf), axis=1, kind="stable")[:, :count]
            top[:, : order.shape[1]] = np.take_along_axis(found, order[..., None], axis=1)
        return top

    def _top_slots(self, settings: DetectorSettings) -> np.ndarray:
        """int32 [N, 2, min(m, K)], as in section 4.2 of TRENT's paper."""
        kept = min(settings.m, self.slots.shape[2])
        top = np.full((len(self), len(ROUTES), kept), -1, np.int32)
        queries = (self.text_query, self.image_query)
        for axis, route in enumerate(ROUTES):
            if kept and route in settings.routes:
                slots = self.slots[:, axis]
                rank = -self._cosines(slots, queries[axis]) if settings.rerank else slots < 0
                # Stable, so that ties stay in search order.
                top[:, axis] = np.take_along_axis(slots, np.argsort(rank, axis=1, kind="stable")[:, :kept], axis=1)
        return top

    def hard_negatives(self, neighbours: int) -> np.ndarray:
        """int32 [N, 2, 2K]: other posts' evidence, enough to fill each route to twice its slots. Call `seen_by` first.

        The image route's comes from the posts nearest by text and the text route's from those nearest by image, nearest
        first, so that it is on the subject but was not found for this post. Copies of a post's own items are left out.
        """
        top = self.slots
        negatives = np.full((*top.shape[:2], 2 * top.shape[2]), -1, np.int32)
        if not (top >= 0).any():
            return negatives
        contents = np.zeros(top.shape, np.int64)
        contents[top >= 0] = [hash(self.evidence[row].tobytes()) for row in top[top >= 0]]
        own = contents.reshape(len(self), 1, -1)
        for axis, route in enumerate(ROUTES):
            lends = top[:, axis, 0] >= 0
            by_image = self.has_image & (route == "text")
            nearest = np.empty((len(self), neighbours), np.intp)
            nearest[by_image] = _nearest(self.image, by_image, lends & by_image, neighbours)
            nearest[~by_image] = _nearest(self.text, ~by_image, lends, neighbours)
            offered = np.where(nearest[..., None] >= 0, top[nearest, axis], -1).reshape(len(self), -1)
            usable = (offered >= 0) & (contents[nearest, axis].reshape(len(self), -1, 1) != own).all(axis=2)
            places = usable.cumsum(axis=1) - 1
            room = negatives.shape[2] - (top[:, axis] >= 0).sum(axis=1, keepdims=True)
            taken = usable & (places < room)
            negatives[np.nonzero(taken)[0], axis, places[taken]] = offered[taken]
        return negatives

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


def slots_in_order(counts: np.ndarray) -> np.ndarray:
    """For a pool that holds post after post and route after route, with `counts` [N, 2] items each."""
    present = np.arange(counts.max()) < counts[..., None]
    return np.where(present, present.cumsum().reshape(present.shape) - 1, -1).astype(np.int32)


def _nearest(vectors: np.ndarray, asking: np.ndarray, candidates: np.ndarray, count: int) -> np.ndarray:
    """For each row in the mask `asking`, the `count` other rows in `candidates` that are nearest by cosine; -1 pads."""
    askers, others = np.flatnonzero(asking), np.flatnonzero(candidates)
    nearest = np.full((len(askers), count), -1)
    if not (kept := min(count, len(others))):
        return nearest
    units = vectors[others]
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-12)
    step = max(1, NEIGHBOURS_CHUNK // len(others))
    for start in range(0, len(askers), step):
        rows = askers[start : start + step, None]
        distances = np.where(rows == others, np.inf, -vectors[rows[:, 0]] @ units.T)
        best = np.argpartition(distances, kept - 1, axis=1)[:, :kept]
        order = np.take_along_axis(distances, best, axis=1).argsort(axis=1)
        found = others[np.take_along_axis(best, order, axis=1)]
        nearest[start : start + step, :kept] = np.where(found == rows, -1, found)
    return nearest
