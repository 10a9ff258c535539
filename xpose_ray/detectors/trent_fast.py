"""TRENT with the weights and results of the readable form, whose attention for a single query projects no key.

For one head, q·(Kx + k) = (Kᵀq)·x + q·k, and softmax ignores the last term, which is the same for every x. The weights
p sum to one, so Σ p(Vx + v) = V(Σ px) + v. K and V are thus applied once for each post instead of once for each key.

B posts, W the hidden width, H heads of width D; a group has G posts with n keys each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.common.routes import Route
from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.settings import Stream
from xpose_ray.detectors.trent import QUERY, Trent


class FastTrent(Trent):
    """Replaces the attention alone, unless `fast` is off."""

    def attend(self, post: dict[Route, Tensor], batch: Batch) -> dict[Stream, Tensor]:
        if not self.settings.fast:
            return super().attend(post, batch)
        attended: dict[Stream, Tensor] = {}
        keys = None
        for stream in self.streams:
            mha = self.block(stream).mha
            if stream == "text_image":
                attended[stream] = attend_to_one(mha, post["image"])
                continue
            if keys is None or self.settings.same_route_only:
                keys = KeySets.gather(batch, self.routes_seen(stream), self.project["evidence"])
            attended[stream] = attend_to_sets(mha, post[QUERY[stream]], keys)
        return attended


@dataclass(frozen=True, eq=False)
class KeySets:
    """Each post's keys. Posts with equally many form a group, which is a dense tensor with no padding or mask."""

    lone: Tensor
    """[1 + G, W]: the projection of a zero vector, which all posts with no item share, then those of one item."""
    groups: list[Tensor]
    """[G, n, W] each, by rising n from 2."""
    grouped_posts: Tensor
    """The batch's rows that are in `groups`, in that order."""
    places: Tensor
    """[B]: each post's place in `lone` followed by `groups`."""

    @classmethod
    def gather(cls, batch: Batch, routes: slice, project: Callable[[Tensor], Tensor]) -> Self:
        """The evidence on these routes, projected without its padding."""
        items, rows = batch.evidence, torch.full_like(batch.present, -1, dtype=torch.long)
        rows[batch.present] = torch.arange(len(items), device=rows.device)
        rows = rows[:, routes].flatten(1)
        counts, posts = (rows >= 0).sum(dim=1).sort(stable=True)
        with_none, with_one, *with_more = counts.bincount(minlength=2).tolist()
        shapes = [(size, n) for n, size in enumerate(with_more, start=2) if size]
        rows = rows[posts]
        keys = project(torch.cat([items.new_zeros(1, items.shape[1]), items.index_select(0, rows[rows >= 0])]))
        lone, *groups = keys.split([1 + with_one] + [size * n for size, n in shapes])
        return cls(
            lone=lone,
            groups=[group.unflatten(0, shape) for group, shape in zip(groups, shapes, strict=True)],
            grouped_posts=posts[with_none + with_one :],
            places=(posts.argsort() - with_none + 1).clamp(min=0),
        )


def attend_to_one(mha: nn.MultiheadAttention, key: Tensor) -> Tensor:
    """[B, W]. A lone key [B, W] gets all the weight, whatever the query."""
    return mha.out_proj(F.linear(key, mha.in_proj_weight.chunk(3)[2], mha.in_proj_bias.chunk(3)[2]))


def attend_to_sets(mha: nn.MultiheadAttention, query: Tensor, keys: KeySets) -> Tensor:
    """[B, W] from a query [B, W]."""
    to_query, to_key, to_value = mha.in_proj_weight.chunk(3)
    query_bias, _, value_bias = mha.in_proj_bias.chunk(3)
    values = F.linear(keys.lone, to_value)
    if keys.groups:
        heads = (mha.num_heads, mha.head_dim)
        asked = F.linear(query.index_select(0, keys.grouped_posts), to_query, query_bias) * mha.head_dim**-0.5
        folded = torch.bmm(asked.unflatten(1, heads).transpose(0, 1), to_key.unflatten(0, heads))
        by_head = torch.bmm(_pool(folded, keys.groups).transpose(0, 1), to_value.unflatten(0, heads).mT)
        values = torch.cat([values, by_head.transpose(0, 1).flatten(1)])
    return mha.out_proj(values + value_bias).index_select(0, keys.places)


def _pool(folded: Tensor, groups: list[Tensor]) -> Tensor:
    """[B, H, W]: each head's weighted mean of a post's keys, given its folded query [H, B, W]."""
    pooled = []
    # These products are small and their shapes change with each batch, so bf16 would lose precision for little gain.
    with torch.autocast(folded.device.type, enabled=False):
        for query, group in zip(folded.split([len(group) for group in groups], dim=1), groups, strict=True):
            keys = group.float()
            weights = torch.bmm(query.float().transpose(0, 1), keys.mT).softmax(dim=2)
            pooled.append(torch.bmm(weights, keys).to(folded.dtype))
    return torch.cat(pooled)
