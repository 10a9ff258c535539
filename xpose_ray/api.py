"""One function for each command. Each imports what it needs when called, so that the light ones start quickly.

`workspace` is a folder or URI, and `config` a preset or file; `XPOSE_WORKSPACE` and `XPOSE_CONFIG` stand in for them.
`overrides` are `dotted.key=value` strings, or a mapping of dotted keys to values.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xpose_ray.errors import SetupError

if TYPE_CHECKING:
    import pyarrow as pa

    from xpose_ray.config import Config, Overrides
    from xpose_ray.sources.importer import ImportReport
    from xpose_ray.stages.build import BuildReport
    from xpose_ray.workspace import Workspace

Location = str | Path

DEMO_WORKSPACE = "xpose-demo"


def import_data(
    format: str,
    sources: Location | Sequence[Location],
    workspace: Location | None = None,
    *,
    config: Location | None = None,
    overrides: "Overrides" = (),
) -> "ImportReport":
    """Adds files to a workspace, which is made if it does not exist. Importing twice adds nothing."""
    from xpose_ray.config import load_config
    from xpose_ray.sources.formats import run_import

    files = [sources] if isinstance(sources, str | Path) else sources
    return run_import(format, files, _location(workspace), load_config(config, overrides))


def build(
    workspace: Location | None = None,
    *,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> "BuildReport":
    """Takes every post to claims, hits, pages, excerpts and embeddings, doing only what is missing."""
    from xpose_ray.pipelines.build import build_evidence
    from xpose_ray.progress import Progress

    return build_evidence(*_open_with_settings(workspace, config, overrides), Progress(quiet))


def status(workspace: Location | None = None) -> dict[str, Any]:
    """The format version, each table's current rows, and failures by stage and reason."""
    from xpose_ray.workspace.status import status

    return status(_open(workspace))


def read(table: str, workspace: Location | None = None, *, columns: Sequence[str] | None = None) -> "pa.Table":
    """A table's current rows."""
    return _open(workspace).current(table, columns)


def export(table: str, file: Location, workspace: Location | None = None) -> int:
    """Writes a table's current rows as `.parquet`, `.jsonl` or `.csv`, and returns how many there were."""
    from xpose_ray.workspace.export import export

    return export(_open(workspace), table, Path(file).expanduser())


def read_evidence(workspace: Location | None = None) -> list[dict[str, Any]]:
    """Each post, with its excerpts and their sources under `excerpts`."""
    from xpose_ray.workspace.evidence import posts_with_evidence

    return posts_with_evidence(_open(workspace))


def demo(
    workspace: Location | None = None,
    *,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> tuple["BuildReport", list[dict[str, Any]]]:
    """Imports and builds the fictional posts that ship in the package. Returns the report and the evidence."""
    # Not XPOSE_WORKSPACE: invented posts must never slip into a real workspace.
    workspace = workspace or DEMO_WORKSPACE
    data = Path(__file__).parent / "demo_data"
    import_data("posts", data / "posts.csv", workspace, config=config, overrides=overrides)
    import_data("pages", data / "pages", workspace, config=config, overrides=overrides)
    return build(workspace, config=config, overrides=overrides, quiet=quiet), read_evidence(workspace)


def _location(workspace: Location | None) -> Location:
    location = workspace or os.environ.get("XPOSE_WORKSPACE")
    if not location:
        raise SetupError("Name a workspace with -w DIR, or set XPOSE_WORKSPACE.")
    if "://" not in str(location) and "runtime_resources/working_dir_files" in Path(location).absolute().as_posix():
        raise SetupError(f"{location} is inside the job's working folder, which Ray deletes. Give an absolute path.")
    return location


def _open(workspace: Location | None) -> "Workspace":
    from xpose_ray.workspace import Workspace

    return Workspace(_location(workspace))


def _open_with_settings(
    workspace: Location | None, config: Location | None, overrides: "Overrides"
) -> tuple["Workspace", "Config"]:
    from xpose_ray.config import load_config

    opened = _open(workspace)
    return opened, load_config(config, overrides, opened.manifest.settings)
