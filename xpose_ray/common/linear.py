"""Linear layers for inference, in the quickest form that the hardware has.

With AVX-512 they call oneDNN with weights laid out for it once. `nn.Linear` gives float32 to MKL, which does not use
those instructions on AMD processors, and lays bfloat16 weights out again at every call. Without them MKL is quicker.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.errors import SetupError

_USUAL_ROWS = 1024
_ROWS_AT_ONCE = 64
# Without VNNI, two products are summed in 16 bits, which larger weights would overflow.
_WEIGHT_LEVELS = 63
_INPUT_LEVELS = 127
_INPUT_ZERO = 128


def has_onednn(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def quickest(precision: str, device: torch.device) -> str:
    """For vectors that only rank things, and that no detector reads, `auto` means int8 wherever that runs."""
    return "int8" if precision == "auto" and has_onednn(device) else precision


class FrozenLinear(nn.Module):
    """Works in its weight's type. Make it on the device where it will run."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._dtype = weight.dtype
        self._is_packed = has_onednn(weight.device) and torch.backends.cpu.get_cpu_capability() == "AVX512"
        weight = weight.detach()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if self._is_packed else weight
        self._bias = None if bias is None else bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._dtype)
        if self._is_packed:
            return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
        return F.linear(inputs, self._weight, self._bias)


class Int8Linear(nn.Module):
    """Float32 in and out. Each token has a scale of its own, so a vector does not depend on the rest of its batch."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        if not has_onednn(weight.device):
            raise SetupError("An encoder's precision is int8, which needs an x86 CPU and no GPU. Set it to auto.")
        scales, levels = torch.empty(len(weight), 1), torch.empty(weight.shape, dtype=torch.int8)
        # A few rows at a time, since the allocator does not reuse the room of a whole layer's temporary copy.
        for start in range(0, len(weight), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scales[rows] = _scales(values := weight.detach()[rows].float(), _WEIGHT_LEVELS)
            levels[rows] = (values / scales[rows]).round_()
        self._weight = torch.ops.onednn.qlinear_prepack(levels, [_USUAL_ROWS, weight.shape[1]])
        self._scales, self._zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.long)
        self.bias = torch.zeros(len(weight)) if bias is None else bias.detach().float()

    @property
    def weight(self) -> Tensor:
        """Some models read it directly. It is made on demand, since keeping it would take five times the memory."""
        return self._weight.to_dense().T * self._scales[:, None]

    def forward(self, inputs: Tensor) -> Tensor:
        scales = _scales(inputs, _INPUT_LEVELS)
        # The half makes the cast round to the nearest level.
        levels = (inputs / scales).add_(_INPUT_ZERO + 0.5).to(torch.uint8)
        weights = (self._weight, self._scales, self._zeros)
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _INPUT_ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, sums, scales, out=sums)


def quantize_linears(model: nn.Module) -> None:
    """Replaces each `nn.Linear`. The rest of the model must work in float32."""
    for parent in [module for module in model.modules() if type(module) is not nn.Linear]:
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Linear:
                setattr(parent, name, Int8Linear(layer.weight, layer.bias))


def _scales(rows: Tensor, levels: int) -> Tensor:
    largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    return largest.clamp_(min=1e-12) / levels
