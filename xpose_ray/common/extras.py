"""What the optional parts need, and how to get it."""

import shlex
import sys
from importlib.util import find_spec

from xpose_ray.errors import SetupError

# As in pyproject.toml.
EXTRAS = {"vllm": "vllm>=0.32", "graphs": "torch-geometric>=2.7", "s3": "boto3>=1.35"}


def missing_extra(extra: str, need: str) -> SetupError:
    """`need` says what needs what, as in `ebgcn needs PyTorch Geometric`."""
    # An environment that uv made has no pip.
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    # It names the extra's own package, since no registry has this project and its wheel or checkout may be gone.
    command = shlex.join([*(pip if find_spec("pip") else uv), EXTRAS[extra]])
    return SetupError(f"{need}, from the extra xpose-ray[{extra}]. Install it: {command}")
