"""The top-down Tree-RvNN (Ma, Gao and Wong, 2018): a GRU along each path from the post, pooled over the leaves."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch, DetectorSpec
from xpose_ray.detectors.mr2.base import ThreadDetector, WordSettings
from xpose_ray.detectors.mr2.threads import Threads, reduce_by
from xpose_ray.detectors.mr2.word_layers import BagOfWords


class TreeRvnnSettings(WordSettings):
    width: PositiveInt = 100
    """The width of a text's vector and of the GRU."""


class TreeRvnn(ThreadDetector):
    Settings = TreeRvnnSettings

    def __init__(self, own: TreeRvnnSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.words = BagOfWords(own.vocabulary, own.width)
        self.cell = nn.GRUCell(own.width, own.width)
        self.classifier = nn.Linear(own.width, spec.classes)

    def forward(self, batch: Batch) -> Tensor:
        threads = Threads.of(batch)
        nodes, parents = threads.levels()
        order = torch.cat(nodes)
        posts, *replies = self.words.bags(threads.words, threads.lengths)[order].split(list(map(len, nodes)))
        states = [self.cell(posts)]
        for level, above in zip(replies, parents, strict=True):
            states.append(self.cell(level, states[-1][above]))
        leaves = ~torch.isin(order, threads.parents)
        return self.classifier(reduce_by(threads.posts[order[leaves]], torch.cat(states)[leaves], len(threads), "amax"))
