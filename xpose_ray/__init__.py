"""Evidence retrieval and misinformation detection for image-and-text posts, on Ray."""

import os

from xpose_ray.api import (
    audit,
    build,
    check,
    clean,
    compare,
    demo,
    describe,
    doctor,
    embed,
    estimate,
    evaluate,
    export,
    import_data,
    read,
    read_evidence,
    remove,
    review,
    review_report,
    serve,
    status,
    train,
    tune,
)
from xpose_ray.errors import BusyError, InputError, SetupError, XposeError

__version__ = "0.2.0"

# Threads that spin while they wait make a model many times slower once anything else wants a core. Torch reads this as
# it is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

__all__ = [
    "BusyError",
    "InputError",
    "SetupError",
    "XposeError",
    "audit",
    "build",
    "check",
    "clean",
    "compare",
    "demo",
    "describe",
    "doctor",
    "embed",
    "estimate",
    "evaluate",
    "export",
    "import_data",
    "read",
    "read_evidence",
    "remove",
    "review",
    "review_report",
    "serve",
    "status",
    "train",
    "tune",
]
