"""The import formats by name. Format `a-b` is the function `import_a_b` of the module `a_b`."""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from xpose_ray.common.plain_text import outdated_note
from xpose_ray.config import Config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library.outdated import following_the_library, outdated_posts
from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.importer import Importer, ImportReport
from xpose_ray.workspace.store import display
from xpose_ray.workspace.temporary import TemporaryFolder

CORPORA = ("mr2", "xpose", "verite", "newsclippings", "mediaeval", "rumoureval", "ced")
LIBRARY = ("pages", "fact-checks", "fact-check-set")
FORMATS = (
    *("posts", "replies", "pages", "fact-checks", "community-notes", "fact-check-set"),
    *CORPORA,
)


def run_import(format: str, sources: Sequence[str | Path | File], location: str | Path, config: Config) -> ImportReport:
    if format not in FORMATS:
        raise SetupError(f"There is no import format {format!r}. The formats are: {', '.join(FORMATS)}.")
    if config.imports.dry_run and format != "community-notes":
        raise SetupError(f"Only community-notes has a dry run. Importing {format} costs nothing: leave out --dry-run.")
    if config.imports.withdraw_missing and format in ("pages", "fact-checks"):
        raise SetupError(f"imports.withdraw_missing is for posts and replies. Use `xpose remove {format} URL`.")
    if not sources and format != "fact-check-set":
        raise SetupError(f"Name the files or folders to import: xpose import {format} SOURCE...")
    downloads = TemporaryFolder("import")
    files = [each if isinstance(each, File) else _source(format, each, downloads.path, config) for each in sources]
    name = format.replace("-", "_")
    package = "xpose_ray.sources.corpora" if format in CORPORA else "xpose_ray.sources"
    read = getattr(import_module(f"{package}.{name}"), f"import_{name}")
    workspace = open_workspace(location, create=True)
    with (
        downloads,
        workspace.writing() as run_id,
        following_the_library(workspace, run_id) if format in LIBRARY else nullcontext(),
    ):
        importer = Importer(workspace, run_id, config.fetch.allow_private_addresses)
        read(importer, files, config)
        importer.flush()
    report = importer.report
    if sources and not (any(report.counts.values()) or any(report.problems.values()) or config.imports.dry_run):
        where = ", ".join(each.name if isinstance(each, File) else display(str(each)) for each in sources)
        report.notes.append(f"Nothing was added, since nothing that `import {format}` reads was found in {where}.")
    if format in LIBRARY and (outdated := len(outdated_posts(workspace))):
        report.notes.append(outdated_note(outdated))
    return report


def _source(format: str, source: str | Path, downloads: Path, config: Config) -> File | str:
    if not is_url(address := str(source)):
        return File.existing(source)
    if format == "pages":
        return address
    if format != "fact-checks":
        raise SetupError("Only pages and fact-checks are imported from a web address. Download the file first.")
    from xpose_ray.sources.fact_checks import downloaded_table

    return downloaded_table(address, downloads, config.fetch)
