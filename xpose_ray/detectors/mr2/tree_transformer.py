"""The Tree-Transformer (Ma and Gao, 2020): attention within each parent and its replies, up the tree and down it.

R rows, G groups of them, W the width.
"""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.layers import EncoderLayer, EncoderSize
from xpose_ray.detectors.mr2.base import ThreadDetector, WordSettings
from xpose_ray.detectors.mr2.threads import Threads, reduce_by, softmax_by
from xpose_ray.detectors.mr2.word_layers import WordVectors
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.detectors.widths import Widths

HEADS = 6


class TreeTransformerSettings(WordSettings):
    width: PositiveInt = Field(default=300, multiple_of=HEADS)
    """The width of every vector; a multiple of the 6 heads."""


class GroupEncoder(nn.Module):
    """One encoder layer within each group of rows. Groups of like size go together, so that little is padded."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = EncoderLayer(
            EncoderSize(width=width, heads=HEADS, feed_forward=2 * width), HEADS, norm_first=False
        )

    def forward(self, rows: Tensor, groups: Tensor) -> Tensor:
        """[R, W] from [R, W] and each row's group [R], from 0 to G - 1."""
        sizes = groups.bincount()
        bands = (sizes.float().log2() / 2).ceil().long()
        order = (bands[groups] * len(sizes) + groups).argsort(stable=True)
        banded = [sizes[bands == band] for band in bands.unique()]
        encoded = [
            self.layer(Sets(own, torch.arange(int(each.max()), device=rows.device) < each[:, None])).vectors
            for own, each in zip(rows[order].split([int(each.sum()) for each in banded]), banded, strict=True)
        ]
        return torch.cat(encoded)[order.argsort()]


class Direction(nn.Module):
    def __init__(self, width: int, upwards: bool) -> None:
        super().__init__()
        self.upwards = upwards
        self.family = GroupEncoder(width)
        self.importance = nn.Linear(width, 1, bias=False)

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

    def __init__(self, settings: DetectorSettings, widths: Widths, classes: int) -> None:
        super().__init__(settings, classes)
        own = settings.own(TreeTransformerSettings)
        self.words = WordVectors(own.vocabulary, own.width)
        self.text = GroupEncoder(own.width)
        self.directions = nn.ModuleList(Direction(own.width, upwards) for upwards in (True, False))
        self.classifier = nn.Linear(2 * own.width, classes)

    def forward(self, batch: Batch) -> Tensor:
        threads = Threads.of(batch)
        nodes = torch.repeat_interleave(threads.lengths)
        texts = reduce_by(nodes, self.text(self.words(threads.words), nodes), len(threads.lengths), "amax")
        return self.classifier(torch.cat([direction(texts, threads) for direction in self.directions], dim=1))
