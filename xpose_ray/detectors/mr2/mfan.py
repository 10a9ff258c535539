"""MFAN (Zheng et al., 2022): the text, the image and a graph of the thread attend to each other.

B posts, N nodes of the graph, E edges, W the width.
"""

from itertools import permutations

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, DetectorSpec, class_loss
from xpose_ray.detectors.layers import mlp
from xpose_ray.detectors.mr2.base import WordsAndImageDetector, WordsAndImageSettings, scaled
from xpose_ray.detectors.mr2.geometric import graph_nn, graphs
from xpose_ray.detectors.mr2.threads import Threads, reduce_by
from xpose_ray.detectors.mr2.word_layers import AttentionBlock, TextCnn, WordVectors

CLASS_WEIGHT, ALIGNMENT_WEIGHT = 1.8, 2.4
LEAST_COSINE, MOST_SIMILAR = 0.5, 3
# The published step of 1.8 and radius of 6, for word vectors of length near 1 in place of pretrained ones near 5.
ATTACK_STEP, ATTACK_RADIUS = 0.36, 1.2


class MfanSettings(WordsAndImageSettings):
    width: int = Field(default=300, ge=3)
    """The width of words, texts, images and the graph's nodes."""
    dropout: float = Field(default=0.6, ge=0, lt=1)
    """The share of the classifier's first hidden layer that is dropped in training."""
    attack_steps: NonNegativeInt = 3
    """Steps of gradient ascent on the post's word vectors, whose result is also trained on; 0 leaves that out."""


class SignedAttention(graph_nn.MessagePassing):
    """Gathers the neighbours that agree with a node, and apart from them those that disagree."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.out = nn.Linear(width, width, bias=False), nn.Linear(2 * width, width)
        self.score = nn.Linear(width, 2, bias=False)

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        """[N, W] from [N, W] and edges [2, E]."""
        return self.out(self.propagate(edges, x=nodes, score=self.score(self.project(nodes))))

    def message(self, x_j: Tensor, score_i: Tensor, score_j: Tensor, index: Tensor, size_i: int) -> Tensor:
        scores = F.leaky_relu(score_i[:, :1] + score_j[:, 1:], 0.3)
        weights = graphs.softmax(torch.cat([scores, -scores], dim=1), index, num_nodes=size_i)
        return torch.cat([weights[:, :1] * x_j, -weights[:, 1:] * x_j], dim=1)


class Mfan(WordsAndImageDetector):
    Settings = MfanSettings

    def __init__(self, own: MfanSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        width, self.attack_steps = own.width, own.attack_steps
        self.words, self.text = WordVectors(own.vocabulary, width), TextCnn(width)
        self.image = nn.Sequential(nn.Linear(self.encoders.image_width, width), nn.ReLU())
        self.first, self.second = SignedAttention(width), SignedAttention(width)
        self.attend = AttentionBlock(width)
        self.align_text, self.align_graph = nn.Linear(width, width), nn.Linear(width, width)
        self.classifier = nn.Sequential(nn.Linear(6 * width, 3 * width), nn.ReLU(), nn.Dropout(own.dropout))
        self.classifier.extend(mlp(nn.ReLU, 3 * width, 2 * width, width, spec.classes))

    def forward(self, batch: Batch) -> Tensor:
        words, lengths, image, graph = self._inputs(batch)
        return self._fuse(self.text(words, lengths), image, graph)[0]

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        words, lengths, image, graph = self._inputs(batch)

        def losses(shift: Tensor) -> tuple[Tensor, Tensor]:
            logits, misalignment = self._fuse(self.text(words + shift, lengths), image, graph)
            return class_loss(logits, batch.labels, class_weights), misalignment

        shift = torch.zeros_like(words, requires_grad=True)
        error, misalignment = losses(shift)
        total = CLASS_WEIGHT * error + ALIGNMENT_WEIGHT * misalignment
        for _ in range(self.attack_steps):
            (ascent,) = torch.autograd.grad(error, shift, retain_graph=True)
            shift = shift.detach() + ATTACK_STEP * F.normalize(ascent.flatten(), dim=0).view_as(shift)
            shift = (shift * (ATTACK_RADIUS / shift.norm()).clamp(max=1)).requires_grad_()
            error = losses(shift)[0]
        return total + error if self.attack_steps else total

    def _inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The posts' word vectors and lengths, and their images and nodes in the graph [B, W]."""
        threads = Threads.of(batch)
        vectors, nodes = self.words(threads.words), torch.repeat_interleave(threads.lengths)
        graph = self._graph(scaled(reduce_by(nodes, vectors, len(threads.lengths), "mean")), threads)
        image = self.image(self.encoders.image(batch))
        return vectors[threads.parents[nodes] < 0], threads.lengths[threads.roots], image, graph

    def _graph(self, texts: Tensor, threads: Threads) -> Tensor:
        """Each thread has a graph of its own: its texts, and its users as the mean of what they wrote."""
        hashes, _, written, of_user = threads.user_nodes()
        nodes = torch.cat([texts, reduce_by(of_user, texts[written], len(hashes), "mean")])
        links = [threads.edges, torch.stack([written, len(texts) + of_user]), _similar(texts, threads)]
        edges = graphs.to_undirected(torch.cat(links, dim=1), num_nodes=len(nodes))
        edges, _ = graphs.add_self_loops(edges, num_nodes=len(nodes))
        hidden = F.elu(self.first(nodes, edges))
        return self.second(hidden, edges[:, torch.isin(edges[1], threads.roots)])[threads.roots].sigmoid()

    def _fuse(self, text: Tensor, image: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and how far the text's vector is from the graph's."""
        text, image, graph = (self.attend(side[:, None], side[:, None]) for side in (text, image, graph))
        text = self.attend(image, text)
        pairs = [self.attend(one, other)[:, 0] for one, other in permutations((text, image, graph), 2)]
        misalignment = F.mse_loss(self.align_text(text).float(), self.align_graph(graph).float())
        return self.classifier(torch.cat(pairs, dim=1)), misalignment


@torch.no_grad()
def _similar(texts: Tensor, threads: Threads) -> Tensor:
    """[2, E]: edges from each text to the most similar of its thread. Copies are left out, being no news."""
    edges = []
    for root, own in zip(threads.roots, F.normalize(texts.float()).split(threads.sizes.tolist()), strict=True):
        cosines = own @ own.T
        cosines, nearest = cosines.masked_fill(cosines > 0.999, 0).topk(min(MOST_SIMILAR, len(own)))
        near = cosines > LEAST_COSINE
        edges.append(root + torch.stack([near.nonzero()[:, 0], nearest[near]]))
    return torch.cat(edges, dim=1)
