"""A GPU for a machine without one, for forward passes.

Torch's fake tensors have no values, which TRENT and CLIP need for their shapes. So a tensor on this card is a real one
whose storage is marked, and each call that involves both devices is first tried on fake tensors, for torch to judge.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

ONLY_NAME_A_DEVICE = (torch.device, torch._C._nn._parse_to)
DEPEND_ON_THE_DEVICE = (Tensor.device.__get__, Tensor.is_cuda.__get__, Tensor.is_cpu.__get__, Tensor.numpy)


class FakeCard(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._fakes = FakeTensorMode(shape_env=ShapeEnv())
        self.results = 0
        """How many tensors have been brought back from it."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        call = (args, kwargs or {})
        devices = set(map(_device, tree_leaves(call)))
        if "cuda" not in devices or func in ONLY_NAME_A_DEVICE:
            return func(*call[0], **call[1])
        if func in DEPEND_ON_THE_DEVICE:
            return self._on_fakes(func, call)
        device = "cuda"
        if "cpu" in devices or func is Tensor.cpu:
            device = getattr(self._on_fakes(func, call), "device", torch.device(device)).type
        self.results += func is Tensor.cpu
        args, kwargs = tree_map(lambda value: "cpu" if _device(value) and not torch.is_tensor(value) else value, call)
        return tree_map_only(Tensor, lambda result: _moved(result, device), func(*args, **kwargs))

    def _on_fakes(self, func, call):
        with self._fakes:
            args, kwargs = tree_map_only(
                Tensor, lambda real: torch.empty(real.shape, dtype=real.dtype, device=_device(real)), call
            )
            return func(*args, **kwargs)


def _device(value):
    """The kind of device that a tensor is on, or that an argument names. None for anything else."""
    if isinstance(value, Tensor):
        return getattr(value.untyped_storage(), "fake_device", "cpu")
    if isinstance(value, torch.device):
        return value.type
    return value if isinstance(value, str) and value in ("cpu", "cuda") else None


def _moved(tensor, device):
    if _device(tensor) != device:
        tensor = tensor.clone()
        tensor.untyped_storage().fake_device = device
    return tensor


@contextmanager
def fake_card(bf16):
    """Only the product is told of the card, since torch itself would go looking for a driver."""
    with patch("xpose_ray.common.hardware.torch", bfloat16=torch.bfloat16, float32=torch.float32) as seen:
        seen.device = torch.device
        seen.cuda.is_available.return_value = True
        seen.cuda.is_bf16_supported.return_value = bf16
        with FakeCard() as card:
            yield card
