"""open_clip's plain transformer, for a tower that is read at one token of each input.

B inputs, L tokens, W the width, H heads of width D.
"""

from collections.abc import Callable

import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from torch import Tensor, nn
from torch.nn import functional as F

MakeLinear = Callable[[Tensor, Tensor | None], nn.Module]

# More at once outgrow a CPU's cache.
CPU_TOKENS_AT_ONCE = 1100
QUICK_GELU_SLOPE = 1.702


def is_plain(transformer: nn.Module) -> bool:
    return all(type(block) is ResidualAttentionBlock for block in transformer.get_submodule("resblocks").children())


class PooledTransformer(nn.Module):
    """In the last block, only the token that is read gets attention and the MLP: nothing sees the others again."""

    def __init__(self, transformer: nn.Module, make_linear: MakeLinear, causal: bool) -> None:
        super().__init__()
        blocks = transformer.get_submodule("resblocks").children()
        self._blocks = nn.ModuleList(_Block(block, make_linear, causal) for block in blocks)

    def forward(self, states: Tensor, read_at: Tensor | None = None) -> Tensor:
        """[B, 1, W] from [B, L, W], at the places `read_at` [B], or else at the first token."""
        if read_at is None:
            read_at = torch.zeros(len(states), dtype=torch.long, device=states.device)
        rows = max(1, CPU_TOKENS_AT_ONCE // states.shape[1]) if states.is_cpu else len(states)
        return torch.cat(list(map(self._run, states.split(rows), read_at.split(rows)))).to(states.dtype)

    def _run(self, states: Tensor, read_at: Tensor) -> Tensor:
        # The running sum stays in float32, where small updates are not lost beside a trained model's outliers.
        states = states.to(torch.float32, copy=True)
        *inner, last = self._blocks
        for block in inner:
            states = block(states)
        return last(states, read_at)


class _QuickGeluInPlace(nn.Module):
    """Each new tensor of this size costs its page faults."""

    def forward(self, inputs: Tensor) -> Tensor:
        return F.silu(inputs.mul_(QUICK_GELU_SLOPE), inplace=True).div_(QUICK_GELU_SLOPE)


class _Block(nn.Module):
    def __init__(self, block: ResidualAttentionBlock, make_linear: MakeLinear, causal: bool) -> None:
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self._heads, self._causal = attention.num_heads, causal
        self._to_qkv = nn.Sequential(block.ln_1, make_linear(attention.in_proj_weight, attention.in_proj_bias))
        self._from_heads = nn.Sequential(make_linear(attention.out_proj.weight, attention.out_proj.bias), block.ls_1)
        widen, narrow = (make_linear(layer.weight, layer.bias) for layer in (mlp.c_fc, mlp.c_proj))
        # Its further roundings would show in bfloat16.
        is_in_place = isinstance(mlp.gelu, QuickGELU) and mlp.c_fc.weight.dtype == torch.float32
        activation = _QuickGeluInPlace() if is_in_place else mlp.gelu
        self._mlp = nn.Sequential(block.ln_2, widen, activation, narrow, block.ls_2)

    def forward(self, states: Tensor, read_at: Tensor | None = None) -> Tensor:
        """Changes `states` in place."""
        # Each is [B, H, L, D].
        query, key, value = self._to_qkv(states).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        if read_at is None:
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=self._causal)
        else:
            rows, places = (torch.arange(size, device=states.device) for size in states.shape[:2])
            states, query = states[rows, read_at][:, None], query[rows, :, read_at][:, :, None]
            seen = (places <= read_at[:, None])[:, None, None] if self._causal else None
            attended = F.scaled_dot_product_attention(query, key, value, seen)
        states += self._from_heads(attended.transpose(1, 2).flatten(2))
        states += self._mlp(states)
        return states
