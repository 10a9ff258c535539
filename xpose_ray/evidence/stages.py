"""The one list of stages. Settings, tables, `doctor`, `check`, the review page and the manual all follow it."""

from importlib import import_module
from pathlib import Path

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.workspace import Workspace

FOLDER = Path(__file__).parent
# Each is a folder of this package. Adding or removing one has every later stage planned again, though not redone.
ORDER = (
    *("image_text", "claims", "calls", "search", "fetch", "snippets", "image_origin", "excerpts", "captions"),
    *("fact_checks", "second_reader", "stances", "findings", "visual_search", "visual_evidence", "summaries"),
    *("embeddings", "topics", "judge"),
)
STAGES: dict[str, Declaration] = {name: import_module(f"{__package__}.{name}").STAGE for name in ORDER}
STAGE_TABLES = {name: table for stage in STAGES.values() for name, table in stage.tables.items()}


def open_workspace(location: str | Path, create: bool = False) -> Workspace:
    return Workspace(location, create, STAGE_TABLES)
