"""Where, and at what precision, this process runs a model."""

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
