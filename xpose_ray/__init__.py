"""Evidence retrieval and misinformation detection for image-and-text posts, on Ray."""

from xpose_ray.api import (
    build,
    check,
    demo,
    describe,
    embed,
    estimate,
    evaluate,
    export,
    import_data,
    read,
    read_evidence,
    status,
    train,
    tune,
)
from xpose_ray.errors import InputError, SetupError, XposeError

__all__ = [
    "InputError",
    "SetupError",
    "XposeError",
    "build",
    "check",
    "demo",
    "describe",
    "embed",
    "estimate",
    "evaluate",
    "export",
    "import_data",
    "read",
    "read_evidence",
    "status",
    "train",
    "tune",
]
