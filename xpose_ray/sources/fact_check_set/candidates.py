"""The user's posts, each with what ties it to a fact-check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError
from xpose_ray.sources import post_tables
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import ImportReport
from xpose_ray.sources.post_rows import Post
from xpose_ray.sources.post_tables import PostTable
from xpose_ray.sources.tabular.cells import as_text, filled
from xpose_ray.sources.tabular.tables import Record

_TIES = {"fact_check_url": ("fact_check_url", "review_url"), "claim": ("claim",)}
# The import makes the split, so a column of that name is only kept.
COLUMNS = replace(post_tables.COLUMNS, names={**post_tables.COLUMNS.names, **_TIES}).without("split")


@dataclass(frozen=True)
class Candidate:
    post: Post
    """Its label, if it has one, is the user's own rating."""
    folder: File
    """What its images' paths start from."""
    url: str | None
    claim: str | None


def read_candidates(files: Sequence[File], settings: ImportSettings, report: ImportReport) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for file in files:
        posts = PostTable.open(file, settings, COLUMNS)
        report.notes.append(posts.summary)
        posts.table.kept(partial(_add_candidate, found, posts), report.problems)
    return list(found.values())


def _add_candidate(found: dict[str, Candidate], posts: PostTable, record: Record) -> None:
    url, claim = (as_text(filled(record, name)) or None for name in _TIES)
    candidate = Candidate(posts.read(record), posts.table.file.parent, url, claim)
    if found.setdefault(candidate.post.post_id, candidate) != candidate:
        raise InputError(
            f"{record.where}: another row is the same post, or has its id ({candidate.post.post_id}), and differs in "
            "its fact-check, content or folder. Keep one, or give them distinct ids."
        )
