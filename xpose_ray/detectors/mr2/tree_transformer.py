"""The Tree-Transformer (Ma and Gao, 2020): attention within each parent and its replies, up the tree and down it.

R rows, G groups of them, W the width.
"""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch, DetectorSpec
from xpose_ray.detectors.layers import EncoderLayer, EncoderSize
from xpose_ray.detectors.mr2.base import ThreadDetector, WordSettings
from xpose_ray.detectors.mr2.threads import Threads, reduce_by, softmax_by
from xpose_ray.detectors.mr2.word_layers import WordVectors
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import AttentionSettings


class TreeTransformerSettings(WordSettings, AttentionSettings):
    width: int = Field(default=300, ge=2)
    """The width of every vector."""
    heads: PositiveInt = 6
    """Attention heads, which must divide `width`."""


class GroupEncoder(nn.Module):
    """One encoder layer within each group of rows. Groups of like size go together, so that little is padded."""

    def __init__(self, settings: TreeTransformerSettings) -> None:
        super().__init__()
        size = EncoderSize(width=settings.width, heads=settings.heads, feed_forward=2 * settings.width, dropout=0)
        self.layer = EncoderLayer(size, size.heads, norm_first=False)

    def forward(self, rows: Tensor, groups: Tensor) -> Tensor:
        """[R, W] from [R, W] and each row's group [R], from 0 to G - 1."""
        sizes = groups.bincount()
        bands = sizes.float().log2().ceil().long()
        order = (bands[groups] * len(sizes) + groups).argsort(stable=True)
        banded = [sizes[bands == band] for band in bands.unique()]
        encoded = [
            self.layer(Sets(own, torch.arange(int(each.max()), device=rows.device) < each[:, None])).vectors
            for own, each in zip(rows[order].split([int(each.sum()) for each in banded]), banded, strict=True)
        ]
        return torch.cat(encoded)[order.argsort()]


class Direction(nn.Module):
    def __init__(self, settings: TreeTransformerSettings, upwards: bool) -> None:
        super().__init__()
        self.upwards = upwards
        self.family = GroupEncoder(settings)
        self.importance = nn.Linear(settings.width, 1, bias=False)

    def forward(self, texts: Tensor, threads: Threads) -> Tensor:
        """[posts, W] from each node's vector."""
        nodes, parents = threads.levels()
        order = torch.cat(nodes)
        levels = list(texts[order].split(list(map(len, nodes))))
        for depth in sorted(range(len(parents)), reverse=self.upwards):
            heads, families = parents[depth].unique(return_inverse=True)
            groups = torch.cat([torch.arange(len(heads), device=heads.device), families])
            refined = self.family(torch.cat([levels[depth][heads], levels[depth + 1]]), groups).to(texts.dtype)
            levels[depth] = levels[depth].index_copy(0, heads, refined[: len(heads)])
            levels[depth + 1] = refined[len(heads) :]
        states, posts = torch.cat(levels), threads.posts[order]
        return reduce_by(posts, softmax_by(posts, self.importance(states), len(threads)) * states, len(threads), "sum")


class TreeTransformer(ThreadDetector):
    Settings = TreeTransformerSettings

    def __init__(self, own: TreeTransformerSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.words = WordVectors(own.vocabulary, own.width)
        self.text = GroupEncoder(own)
        self.directions = nn.ModuleList(Direction(own, upwards) for upwards in (True, False))
        self.classifier = nn.Linear(2 * own.width, spec.classes)

    def forward(self, batch: Batch) -> Tensor:
        threads = Threads.of(batch)
        nodes = torch.repeat_interleave(threads.lengths)
        texts = reduce_by(nodes, self.text(self.words(threads.words), nodes), len(threads.lengths), "amax")
        return self.classifier(torch.cat([direction(texts, threads) for direction in self.directions], dim=1))
