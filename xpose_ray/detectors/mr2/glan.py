"""GLAN (Yuan et al., 2019): a post attends to its first replies, and through a graph to the users who spread it.

B posts, N nodes of the graph, E edges, H heads of width D, W the width.
"""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch, DetectorSpec
from xpose_ray.detectors.layers import mlp
from xpose_ray.detectors.mr2.base import ThreadDetector, WordSettings
from xpose_ray.detectors.mr2.geometric import graph_nn, graphs
from xpose_ray.detectors.mr2.threads import Threads
from xpose_ray.detectors.mr2.word_layers import AttentionBlock, TextCnn, WordVectors

HEADS, HEAD_WIDTH = 8, 8
# Most users are met once, so at full speed their vectors learn the training labels before the words learn anything.
USER_SCALE = 0.03


class GlanSettings(WordSettings):
    width: int = Field(default=300, ge=3)
    """The width of words, texts and users."""
    replies: PositiveInt = 30
    """How many of the first replies with a text are read."""
    users: PositiveInt = 32768
    """How many user vectors are learnt. Users' ids are hashed to them."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The share of the classifier's inputs that is dropped in training."""


class WeightedAttention(graph_nn.MessagePassing):
    """Graph attention in which an edge's weight multiplies its score."""

    def __init__(self, given: int, heads: int, width: int) -> None:
        super().__init__(node_dim=0)
        self.heads = heads
        self.project = nn.Linear(given, heads * width, bias=False)
        self.score = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, 2 * width)))

    def forward(self, nodes: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """[N, H * D] from [N, given], edges [2, E] and weights [E]."""
        return self.propagate(edges, x=self.project(nodes).unflatten(1, (self.heads, -1)), weights=weights).flatten(1)

    def message(self, x_i: Tensor, x_j: Tensor, weights: Tensor, index: Tensor, size_i: int) -> Tensor:
        scores = (torch.cat([x_i, x_j], dim=2) * self.score).sum(dim=2) * weights[:, None]
        return graphs.softmax(F.leaky_relu(scores, 0.4), index, num_nodes=size_i)[..., None] * x_j


class Glan(ThreadDetector):
    Settings = GlanSettings

    def __init__(self, own: GlanSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        width, self.replies = own.width, own.replies
        self.words, self.users = WordVectors(own.vocabulary, width), WordVectors(own.users, width)
        self.post_text, self.reply_text = TextCnn(width), TextCnn(width)
        self.among_replies, self.after_replies = AttentionBlock(width), nn.Linear(width, width)
        self.relevance = mlp(nn.ReLU, 2 * width, width, 1)
        self.gate = nn.Linear(2 * width, 1)
        self.first = WeightedAttention(width, HEADS, HEAD_WIDTH)
        self.second = WeightedAttention(HEADS * HEAD_WIDTH, 1, width)
        self.classifier = nn.Sequential(nn.Dropout(own.dropout), *mlp(nn.ReLU, 2 * width, width, spec.classes))

    def forward(self, batch: Batch) -> Tensor:
        threads = Threads.of(batch)
        is_post = threads.parents < 0
        is_read = ~is_post & threads.has_text
        before = is_read.cumsum(0)
        is_read &= before - before[threads.roots][threads.posts] <= self.replies
        posts = self.post_text(*threads.texts_of(is_post, self.words))
        replies = self.reply_text(*threads.texts_of(is_read, self.words))
        sides = [self._local(posts, replies, threads.posts[is_read]), self._global(posts, replies, is_read, threads)]
        return self.classifier(torch.cat(sides, dim=1))

    def _local(self, posts: Tensor, replies: Tensor, owners: Tensor) -> Tensor:
        """[B, W]: the post, gated with what its replies say."""
        padded, present = graphs.to_dense_batch(replies, owners, batch_size=len(posts), max_num_nodes=self.replies)
        # A post without replies attends to padding, which is then left out.
        refined = self.after_replies(self.among_replies(padded, padded, present | ~present[:, :1]))[present]
        relevance = self.relevance(torch.cat([posts[owners], refined], dim=1))
        weights = graphs.softmax(relevance, owners, num_nodes=len(posts))
        said = posts.new_zeros(posts.shape).index_add(0, owners, (weights * refined).to(posts.dtype))
        gate = self.gate(torch.cat([posts, said], dim=1)).sigmoid()
        return gate * posts + (1 - gate) * said

    def _global(self, posts: Tensor, replies: Tensor, is_read: Tensor, threads: Threads) -> Tensor:
        """[B, W]. The graph's nodes are the posts, the replies that were read, and each thread's users."""
        hashes, owners, _, of_user = threads.user_nodes()
        times = of_user.bincount(minlength=len(hashes)).float()
        nodes = torch.cat([posts, replies, USER_SCALE * self.users(hashes)])
        to_users = torch.stack([owners, len(posts) + len(replies) + torch.arange(len(owners), device=owners.device)])
        # Where no user is known, the replies stand in, each joined to its parent if that was read and else to the post.
        places = torch.where(is_read, len(posts) + is_read.cumsum(0) - 1, threads.posts)
        stand_in = is_read & ~torch.isin(threads.posts, owners)
        to_replies = torch.stack([places[threads.parents[stand_in]], places[stand_in]])
        weights = torch.cat([times, times.new_ones(to_replies.shape[1])])
        edges, weights = graphs.to_undirected(torch.cat([to_users, to_replies], dim=1), weights, len(nodes))
        edges, weights = graphs.add_self_loops(edges, weights, 1.0, len(nodes))
        hidden, into_posts = F.elu(self.first(nodes, edges, weights)), edges[1] < len(posts)
        return self.second(hidden, edges[:, into_posts], weights[into_posts])[: len(posts)]
