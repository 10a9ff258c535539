"""Layers that turn hashed words into a vector for each text, and the attention block that follows them.

T words in all, V texts, W a width, B posts, L and M tokens for each.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.layers import mlp
from xpose_ray.detectors.mr2.base import scaled
from xpose_ray.detectors.mr2.threads import reduce_by, starts_of

# Small, so that a word which training never met adds little.
FIRST_DEVIATION = 0.05
PAIR_MULTIPLIER = 1_000_003
KERNELS = (3, 4, 5)


class WordVectors(nn.Embedding):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=FIRST_DEVIATION)

    def forward(self, words: Tensor) -> Tensor:
        return super().forward(words % self.num_embeddings)


class BagOfWords(WordVectors):
    """A linear layer on the counts of a text's words and pairs of words. Chinese needs the pairs."""

    def bags(self, words: Tensor, lengths: Tensor) -> Tensor:
        """[V, W]."""
        following = words.roll(-1).index_fill(0, lengths.cumsum(0) - 1, 1)
        terms = torch.stack([words, words * PAIR_MULTIPLIER + following], dim=1).flatten() % self.num_embeddings
        return F.embedding_bag(terms, self.weight, 2 * starts_of(lengths), mode="sum") / lengths[:, None].sqrt()


class TextCnn(nn.Module):
    """Three widths of filter with a third of W each, and the maximum over the text, `scaled`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        shares = [len(range(start, width, len(KERNELS))) for start in range(len(KERNELS))]
        self.filters = nn.ModuleList(nn.Linear(kernel * width, n) for kernel, n in zip(KERNELS, shares, strict=True))

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """[V, W] from the words' vectors [T, W]. A window starts at each word, and sees zeros past its text's end."""
        texts, longest = torch.repeat_interleave(lengths), max(KERNELS)
        places = torch.arange(len(texts), device=texts.device)[:, None] + torch.arange(longest, device=texts.device)
        places = places.masked_fill(places >= lengths.cumsum(0)[texts, None], len(texts))
        windows = F.embedding(places, F.pad(vectors, (0, 0, 0, 1)))
        found = [each(windows[:, :kernel].flatten(1)) for kernel, each in zip(KERNELS, self.filters, strict=True)]
        return scaled(reduce_by(texts, torch.cat(found, dim=1), len(lengths), "amax").relu())


class AttentionBlock(nn.Module):
    """GLAN's and MFAN's: 8 heads of width 16 and a feed-forward layer, each with a residual, and no norm."""

    HEADS, HEAD_WIDTH = 8, 16

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = self.HEADS * self.HEAD_WIDTH
        self.query, self.key, self.value = (nn.Linear(width, inner, bias=False) for _ in range(3))
        self.out = nn.Linear(inner, width, bias=False)
        self.feed_forward = mlp(nn.ReLU, width, width, width)

    def forward(self, queries: Tensor, others: Tensor, present: Tensor | None = None) -> Tensor:
        """[B, L, W] from queries [B, L, W] and others [B, M, W], of which bool [B, M] are present."""
        query, key, value = (
            projected.unflatten(2, (self.HEADS, -1)).transpose(1, 2)
            for projected in (self.query(queries), self.key(others), self.value(others))
        )
        mask = None if present is None else present[:, None, None]
        attended = F.scaled_dot_product_attention(query, key, value, mask)
        mixed = queries + self.out(attended.transpose(1, 2).flatten(2))
        return mixed + self.feed_forward(mixed)
