"""Layers that several detectors share.

B posts, L tokens for each, R tokens in all, W the hidden width, H heads of width D.
"""

from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.inputs import Widths
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import AttentionSettings


class EncoderSize(AttentionSettings):
    """The size of a transformer encoder."""

    width: int = Field(default=768, ge=2)
    """The width of a token. Inputs of another width are projected to it."""
    layers: PositiveInt = 4
    """Encoder layers."""
    heads: PositiveInt = 8
    """Attention heads in each layer, which must divide `width`."""
    feed_forward: PositiveInt = 1024
    """The hidden width of each layer's feed-forward block."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of activations that is dropped in training."""

    def heads_by_layer(self) -> list[int]:
        return [self.heads] * self.layers


class EncoderLayer(nn.Module):
    """`nn.TransformerEncoderLayer` with GELU, which pads its tokens only for the attention itself."""

    def __init__(self, size: EncoderSize, heads: int, norm_first: bool) -> None:
        super().__init__()
        width = size.width
        self.norm_first = norm_first
        self.mha = nn.MultiheadAttention(width, heads, size.dropout)
        self.ffn = nn.Sequential(
            nn.Linear(width, size.feed_forward),
            nn.GELU(),
            nn.Dropout(size.dropout),
            nn.Linear(size.feed_forward, width),
        )
        self.norm, self.norm_ffn = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(size.dropout)

    def forward(self, tokens: Sets) -> Sets:
        x = tokens.vectors
        if self.norm_first:
            x = x + self.dropout(self._attend(self.norm(x), tokens))
            x = x + self.dropout(self.ffn(self.norm_ffn(x)))
        else:
            x = self.norm(x + self.dropout(self._attend(x, tokens)))
            x = self.norm_ffn(x + self.dropout(self.ffn(x)))
        return Sets(x, tokens.present)

    def _attend(self, x: Tensor, tokens: Sets) -> Tensor:
        """[R, W] from [R, W]."""
        mha = self.mha
        padded = tokens.pad(F.linear(x, mha.in_proj_weight, mha.in_proj_bias))
        # Each is [B, H, L, D].
        query, key, value = padded.unflatten(2, (3, mha.num_heads, mha.head_dim)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(
            query, key, value, tokens.present[:, None, None], dropout_p=mha.dropout * self.training
        )
        return mha.out_proj(tokens.unpad(attended.transpose(1, 2).flatten(2)))


class FusionTokens(nn.Module):
    """The inputs of RED-DOT and AITR: a learnt class token, five views of the image and the text, and the evidence."""

    def __init__(self, widths: Widths, width: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(0.02 * torch.randn(width))
        self.image, self.text = resize(widths.image, width), resize(widths.text, width)
        self.project_evidence = nn.Linear(widths.evidence, width)

    def forward(self, batch: Batch) -> list[Tensor]:
        """Six tokens [B, W]."""
        image, text = self.image(batch.image), self.text(batch.text)
        return [self.class_token.expand(len(batch), -1), image, text, image + text, image * text, image - text]

    def evidence(self, batch: Batch) -> Sets:
        return Sets.evidence(batch).map(self.project_evidence)

    def visual(self, batch: Batch) -> list[Sets]:
        return [found.map(self.image) for found in Sets.visual(batch)]


class BatchNorm(nn.BatchNorm1d):
    """Takes a training batch of one row, and has useful running statistics from its first batch."""

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training or len(rows) < 2:
            return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        # Products of unit vectors have a variance near 1e-6, which a start from 1 would hide for over 100 steps.
        assert self.num_batches_tracked is not None
        self.momentum = max(0.1, 1 / (int(self.num_batches_tracked) + 1))
        return super().forward(rows)


def encoder(size: EncoderSize, norm_first: bool) -> nn.Sequential:
    return nn.Sequential(*(EncoderLayer(size, heads, norm_first) for heads in size.heads_by_layer()))


def head(size: EncoderSize, outputs: int) -> nn.Sequential:
    """The classifier of DT-Transformer and RED-DOT."""
    return nn.Sequential(
        nn.LayerNorm(size.width),
        nn.Dropout(size.dropout),
        nn.Linear(size.width, size.width // 2),
        nn.GELU(),
        nn.Dropout(size.dropout),
        nn.Linear(size.width // 2, outputs),
    )


def mlp(activation: type[nn.Module], *widths: int) -> nn.Sequential:
    """Linear layers from each width to the next, with the activation between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def resize(given: int, wanted: int) -> nn.Module:
    """For an input that a paper takes as it is."""
    return nn.Identity() if given == wanted else nn.Linear(given, wanted)
