"""EBGCN (Wei et al., 2021): graph convolutions down and up the tree, which learn how far to trust each edge.

V nodes, E edges, W the width.
"""

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, DetectorSpec, class_loss
from xpose_ray.detectors.layers import BatchNorm
from xpose_ray.detectors.mr2.base import ThreadDetector, WordSettings
from xpose_ray.detectors.mr2.geometric import graph_nn, graphs
from xpose_ray.detectors.mr2.threads import Threads
from xpose_ray.detectors.mr2.word_layers import BagOfWords

RELATIONS = 2


class EbgcnSettings(WordSettings):
    width: PositiveInt = 64
    """The width of each convolution."""
    edge_dropout: float = Field(default=0.2, ge=0, lt=1)
    """The share of edges that is dropped in training."""
    consistency_weight: NonNegativeFloat = 0.2
    """The weight in the loss of the divergence between an edge's predicted and sampled relations."""


class EdgeInference(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.similarity, self.mean_scale, self.mean_shift, self.variance_scale, self.variance_shift = (
            nn.Sequential(nn.Linear(width, width), BatchNorm(width), nn.LeakyReLU(), nn.Linear(width, width))
            for _ in range(5)
        )
        self.predicted, self.sampled = nn.Linear(width, RELATIONS), nn.Linear(width, RELATIONS)

    def forward(self, differences: Tensor) -> tuple[Tensor, Tensor]:
        """From [E, W]: each edge's weight [E], and the mean divergence, which is 0 outside training."""
        similarity = self.similarity(differences)
        relations = self.predicted(similarity).float().sigmoid()
        if not (self.training and len(differences)):
            return relations.mean(dim=1), relations.new_zeros(())
        mean = self.mean_scale(differences) * similarity + self.mean_shift(differences)
        variance = similarity.square() * self.variance_scale(differences).exp() + self.variance_shift(differences).exp()
        sampled = self.sampled((mean + variance.sqrt() * torch.randn_like(mean)).sigmoid()).float().log_softmax(dim=1)
        divergence = F.kl_div(relations.log_softmax(1), sampled, reduction="batchmean", log_target=True)
        return relations.mean(dim=1), divergence


class Branch(nn.Module):
    def __init__(self, settings: EbgcnSettings) -> None:
        super().__init__()
        width, self.edge_dropout = settings.width, settings.edge_dropout
        self.first, self.second = graph_nn.GCNConv(width, width), graph_nn.GCNConv(2 * width, width)
        self.norm = BatchNorm(2 * width)
        self.edges = EdgeInference(width)

    def forward(self, texts: Tensor, edges: Tensor, threads: Threads) -> tuple[Tensor, Tensor]:
        """[posts, 2W] from texts [V, W] and edges [2, E], and the edges' divergence."""
        edges, _ = graphs.dropout_edge(edges, self.edge_dropout, training=self.training)
        first = self.first(texts, edges)
        weights, divergence = self.edges((first[edges[0]] - first[edges[1]]).abs())
        with_post = self.norm(torch.cat([first, texts[threads.roots][threads.posts]], dim=1)).relu()
        pooled = graph_nn.global_mean_pool(self.second(with_post, edges, weights).relu(), threads.posts, len(threads))
        return torch.cat([pooled, first[threads.roots]], dim=1), divergence


class Ebgcn(ThreadDetector):
    Settings = EbgcnSettings

    def __init__(self, own: EbgcnSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.consistency_weight = own.consistency_weight
        self.words = BagOfWords(own.vocabulary, own.width)
        self.downwards, self.upwards = Branch(own), Branch(own)
        self.classifier = nn.Linear(4 * own.width, spec.classes)

    def forward(self, batch: Batch) -> Tensor:
        return self._run(batch)[0]

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        logits, divergence = self._run(batch)
        return class_loss(logits, batch.labels, class_weights) + self.consistency_weight * divergence

    def _run(self, batch: Batch) -> tuple[Tensor, Tensor]:
        threads = Threads.of(batch)
        texts = self.words.bags(threads.words, threads.lengths)
        down, down_divergence = self.downwards(texts, threads.edges, threads)
        up, up_divergence = self.upwards(texts, threads.edges.flip(0), threads)
        return self.classifier(torch.cat([down, up], dim=1)), down_divergence + up_divergence
