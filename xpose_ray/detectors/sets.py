"""A set of vectors for each post, stored without padding so that no linear layer spends arithmetic on it.

B posts, L slots for each, R vectors in all, W their width, K any width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.detectors.base import Batch


@dataclass(frozen=True, eq=False)
class Sets:
    vectors: Tensor
    """[R, W], one for each true entry of `present`, in row-major order."""
    present: Tensor
    """bool [B, L]."""

    @classmethod
    def evidence(cls, batch: Batch, route: Route | None = None) -> Self:
        """The items of one route, or of both."""
        if route is None:
            return cls(batch.evidence, batch.present.flatten(1))
        axis = ROUTES.index(route)
        return cls(batch.evidence[batch.present.nonzero()[:, 1] == axis], batch.present[:, axis])

    @classmethod
    def visual(cls, batch: Batch) -> list[Self]:
        """The images that the text found, as one set; or no set, if the detector sees none."""
        if batch.visual is None:
            return []
        present = (batch.visual != 0).any(dim=2)
        return [cls(batch.visual[present], present)]

    @classmethod
    def sides(cls, batch: Batch) -> tuple[Self, Self]:
        """What the image is set against, and what the text is: found images and all excerpts, or else a route each."""
        if visual := cls.visual(batch):
            return visual[0], cls.evidence(batch)
        return cls.evidence(batch, "image"), cls.evidence(batch, "text")

    @classmethod
    def sequence(cls, tokens: list[Tensor], *sets: "Sets") -> Self:
        """Tokens [B, W] that every post has, then each of the sets, with no gaps between."""
        first = torch.stack(tokens, dim=1)
        padded = torch.cat([first, *(each.pad(each.vectors) for each in sets)], dim=1)
        always = first.new_ones(first.shape[:2], dtype=torch.bool)
        present = torch.cat([always, *(each.present for each in sets)], dim=1)
        counts = present.sum(dim=1, keepdim=True)
        longest = int(counts.max()) if len(counts) else len(tokens)
        return cls(cls(padded, present).unpad(padded), torch.arange(longest, device=counts.device) < counts)

    @cached_property
    def places(self) -> Tensor:
        """[R]: each vector's place among the B * L slots."""
        return self.present.flatten().nonzero()[:, 0]

    @property
    def posts(self) -> Tensor:
        """[R]: each vector's post."""
        return self.places // self.present.shape[1]

    @property
    def positions(self) -> Tensor:
        """[R]: each vector's slot in its post."""
        return self.places % self.present.shape[1]

    @property
    def first(self) -> Tensor:
        """[B, W]: the vector in each post's first slot, or zeros."""
        return self.pad(self.vectors)[:, 0]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Sets":
        return Sets(function(self.vectors), self.present)

    def pad(self, values: Tensor, fill: float = 0) -> Tensor:
        """[B, L, K] from [R, K]."""
        slots = values.new_full((self.present.numel(), values.shape[1]), fill)
        return slots.index_copy_(0, self.places, values).unflatten(0, self.present.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """[R, K] from [B, L, K]."""
        return padded.flatten(0, 1).index_select(0, self.places)

    def spread(self, per_post: Tensor) -> Tensor:
        """[R, K]: beside each vector, its post's row of [B, K]."""
        return per_post.index_select(0, self.posts)

    def dot(self, query: Tensor) -> Tensor:
        """[R, 1]: each vector's product with its post's query [B, W]."""
        return (self.vectors * self.spread(query)).sum(dim=1, keepdim=True)

    def sum(self, values: Tensor) -> Tensor:
        """[B, K] from [R, K]."""
        return self.pad(values).sum(dim=1)

    def mean(self, values: Tensor) -> Tensor:
        """[B, K] from [R, K]; zeros for an empty set."""
        return self.sum(values) / self.present.sum(dim=1, keepdim=True).clamp(min=1)

    def softmax(self, scores: Tensor) -> Tensor:
        """[R, K]: weights that sum to one over each post's vectors, in each column."""
        # A finite fill, since -inf would give an empty set NaN gradients.
        return self.unpad(self.pad(scores, torch.finfo(scores.dtype).min).softmax(dim=1))
