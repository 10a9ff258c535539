"""Reads the low-credibility domains out of a list in one of the published layouts."""

import json
import re
from collections.abc import Iterator

from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError
from xpose_ray.evidence.excluded import ExcludedSources
from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.cells import Record, as_label, as_text
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.delimited import find_layout
from xpose_ray.sources.tabular.tables import TEXT_SUFFIXES, read_table
from xpose_ray.web.credibility import host_and_path
from xpose_ray.web.settings import CredibilitySettings
from xpose_ray.workspace import Workspace

COLUMNS = Columns(
    {
        "domain": ("domain", "domains", "source", "url", "site", "website"),
        "rating": ("mbfc_credibility_rating", "credibility_rating", "credibility", "rating"),
        "credibility_score": ("credibility_score",),
    },
    required=("domain",),
    mappable=False,
)
# CRED-1 scores its `reliable` sites from 0.67, and every other category below 0.49.
LOW_SCORE_BELOW = 0.5
_HOST = re.compile(r"([\w-]+\.)+[\w-]+")
_HOSTS_FILE_ADDRESS = re.compile(r"^(0\.0\.0\.0|127\.0\.0\.1)\s+")


def read_low_credibility(file: File) -> list[str]:
    """Sorted domains, some with a path."""
    sites = {host + path for host, path in map(host_and_path, _entries(file)) if _HOST.fullmatch(host)}
    if not sites:
        raise InputError(f"{file.name} names no low-credibility domain.")
    return sorted(sites)


def _entries(file: File) -> list[str]:
    if file.suffix == ".json":
        listed = file.read_json()
        if isinstance(listed, list) and all(isinstance(entry, str) for entry in listed):
            return listed
    elif file.suffix in TEXT_SUFFIXES and not _has_header(text := file.read_text()):
        return list(_one_on_each_line(text, file))
    table = read_table(file, COLUMNS, ImportSettings())
    records = table.whole()
    rated = table.found.keys() - {"domain"}
    if not rated and (others := {name for record in records for name in record.others}):
        raise InputError(
            f"{file.name} has no ratings, but has the columns {', '.join(sorted(others))}. Give it a filled "
            "mbfc_credibility_rating or credibility_score column, or keep only the low-credibility domains."
        )
    return [record.text("domain") for record in records if not rated or _is_low(record)]


def _has_header(text: str) -> bool:
    """A comment such as `# Domains` is none."""
    _, header = find_layout(text, COLUMNS)
    return COLUMNS.fits(header.cells) and not (header.filled == 1 and as_text(header.cells[0]).startswith("#"))


def _one_on_each_line(text: str, file: File) -> Iterator[str]:
    for number, line in enumerate(text.splitlines(), 1):
        entry = _HOSTS_FILE_ADDRESS.sub("", as_text(line.partition("#")[0]).strip('",;\t '))
        if re.search(r"[\s,;|]", entry) and any(map(_HOST.search, entry.split())):
            raise InputError(
                f"{file.name}, row {number} is more than one domain: {entry[:80]!r}. Keep one on each line, or add a "
                "header that names the columns `domain` and `credibility_rating`."
            )
        yield entry


def _is_low(record: Record) -> bool:
    if (score := record.score("credibility_score", 1)) is not None:
        return score < LOW_SCORE_BELOW
    return "low" in re.split(r"[\W_]+", as_label(record.filled("rating")))


def excluded_sources(
    workspace: Workspace | None, settings: CredibilitySettings, as_built: bool = False
) -> ExcludedSources:
    """Reads the lists, and writes nothing. `as_built` takes the workspace's copies, and opens no file."""
    locations = settings.lists if settings.enabled else ()
    return ExcludedSources(settings, {location: _sites_at(workspace, location, as_built) for location in locations})


def _sites_at(workspace: Workspace | None, location: str, as_built: bool) -> list[str]:
    copy = workspace.manifest.credibility_lists.get(location) if workspace else None
    if not as_built:
        try:
            file = File.existing(location)
        except InputError as error:
            # A workspace is whole without its sources.
            if not copy:
                raise InputError(f"credibility.lists: {error}") from None
        else:
            return list(read_low_credibility(file))
    return list(json.loads(workspace.read_blob(copy))) if workspace and copy else []
