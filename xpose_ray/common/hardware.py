"""Where, and at what precision, this process runs a model."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def pick_device() -> torch.device:
    """Ray hides the GPUs that it has not given to an actor, so a visible one is ours."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def pick_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Under `int8`, what is not quantised is float32."""
    return torch.bfloat16 if precision == "auto" and has_bf16(device) else torch.float32


@contextmanager
def autocast(device: torch.device, precision: str) -> Iterator[None]:
    """oneDNN has no bfloat16 LSTM for a CPU that only emulates the type, so torch's own kernels are used there."""
    in_bf16, was_on = precision == "bf16", torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = was_on and (not in_bf16 or has_bf16(device))  # type: ignore[assignment]
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
            yield
    finally:
        torch.backends.mkldnn.enabled = was_on
