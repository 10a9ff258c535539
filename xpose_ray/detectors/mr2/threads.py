"""A batch's reply trees as tensors, with no padding.

B posts, V nodes in all (a post or a reply), T words in all, K any width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa
import torch
from torch import Tensor

from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.inputs import COUNTS, NOTHING


@dataclass(frozen=True, eq=False)
class Threads:
    words: Tensor
    """int64 [T], node after node: hashes, which a model folds into its vocabulary."""
    lengths: Tensor
    """[V]: each node's number of words, at least 1."""
    sizes: Tensor
    """[B]: each thread's number of nodes. Its post comes first, and then the replies by time."""
    parents: Tensor
    """[V]: a place among the V nodes, or -1 for a post."""
    depths: Tensor
    """[V], 0 for a post."""
    users: Tensor
    """[V]: hashes, or NOTHING."""
    counts: Tensor
    """float32 [B, len(COUNTS)]."""

    @classmethod
    def of(cls, batch: Batch) -> Self:
        def tensor(values: pa.Array) -> Tensor:
            return torch.tensor(values.to_numpy(), dtype=torch.int64, device=batch.labels.device)

        nodes = batch.column("words")
        sizes = tensor(nodes.value_lengths())
        parents, depths, users, counts = (
            tensor(batch.column(name).flatten()) for name in ("parents", "depths", "users", "counts")
        )
        return cls(
            words=tensor(nodes.flatten().flatten()),
            lengths=tensor(nodes.flatten().value_lengths()),
            sizes=sizes,
            parents=torch.where(parents < 0, -1, parents + starts_of(sizes).repeat_interleave(sizes)),
            depths=depths,
            users=users,
            counts=counts.view(-1, len(COUNTS)).float(),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def roots(self) -> Tensor:
        """[B]: the posts' own nodes."""
        return starts_of(self.sizes)

    @cached_property
    def posts(self) -> Tensor:
        """[V]: each node's thread."""
        return torch.repeat_interleave(self.sizes)

    @cached_property
    def edges(self) -> Tensor:
        """[2, V - B], from parent to reply."""
        replies = (self.parents >= 0).nonzero()[:, 0]
        return torch.stack([self.parents[replies], replies])

    @property
    def has_text(self) -> Tensor:
        """bool [V]. Many reposts have none."""
        return self.words[starts_of(self.lengths)] != NOTHING

    def texts_of(self, chosen: Tensor, embed: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The word vectors and `lengths` of the nodes in a mask [V]."""
        return embed(self.words[chosen.repeat_interleave(self.lengths)]), self.lengths[chosen]

    def post_words(self, limit: int) -> tuple[Tensor, Tensor]:
        """The first words of each post as [B, limit], and which places they fill."""
        places = torch.arange(limit, device=self.words.device)
        present = places < self.lengths[self.roots, None]
        wanted = (starts_of(self.lengths)[self.roots, None] + places) * present
        return self.words[wanted] * present, present

    def user_nodes(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each thread's distinct users, as their hashes and their threads; the nodes with a user; and which that is."""
        written = (self.users != NOTHING).nonzero()[:, 0]
        pairs, of_user = (self.posts[written] << 32 | self.users[written]).unique(return_inverse=True)
        return pairs & 0xFFFFFFFF, pairs >> 32, written, of_user

    def levels(self) -> tuple[list[Tensor], list[Tensor]]:
        """The nodes at each depth; and for each depth but 0, its nodes' parents as places in the depth above.

        A model that keeps a tensor for each depth does work in proportion to the nodes, however deep the tree.
        """
        order, widths = self.depths.argsort(stable=True), self.depths.bincount()
        places = order.argsort() - starts_of(widths)[self.depths]
        nodes = list(order.split(widths.tolist()))
        return nodes, [places[self.parents[level]] for level in nodes[1:]]


def starts_of(sizes: Tensor) -> Tensor:
    return sizes.cumsum(0) - sizes


def reduce_by(groups: Tensor, values: Tensor, count: int, how: str) -> Tensor:
    """[count, K]: the `sum`, `mean` or `amax` of each group's rows of `values`; zeros for a group with none."""
    index = groups[:, None].expand_as(values)
    return values.new_zeros(count, values.shape[1]).scatter_reduce(0, index, values, how, include_self=False)


def softmax_by(groups: Tensor, scores: Tensor, count: int) -> Tensor:
    """Weights [rows, K] that sum to one over each group, in each column."""
    raised = (scores - reduce_by(groups, scores.detach(), count, "amax")[groups]).exp()
    return raised / reduce_by(groups, raised, count, "sum")[groups]
