"""The user's posts, each with what ties it to a fact-check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xpose_ray.errors import InputError
from xpose_ray.sources import posts
from xpose_ray.sources.cells import as_text, filled
from xpose_ray.sources.files import File
from xpose_ray.sources.post_rows import Post
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.sources.tables import read_table

_TIES = {"fact_check_url": ("fact_check_url", "review_url"), "claim": ("claim",)}
# The import makes the split, so a column of that name is only kept.
_NAMES = {ours: theirs for ours, theirs in posts.COLUMNS.names.items() if ours != "split"}
COLUMNS = replace(posts.COLUMNS, names=_NAMES | _TIES)


@dataclass(frozen=True)
class Candidate:
    post: Post
    """Its label, if it has one, is the user's own rating."""
    folder: File
    """What its images' paths start from."""
    url: str | None
    claim: str | None


def read_candidates(files: Sequence[File], settings: ImportSettings, notes: list[str]) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for file in files:
        if not (records := read_table(file, COLUMNS, settings)):
            raise InputError(f"{file.name} has no rows.")
        notes.append(posts.columns_note(file, records))
        for record, post in zip(records, posts.posts_of(records, settings, file.suffix == ".xlsx"), strict=True):
            url, claim = (as_text(filled(record, name)) or None for name in _TIES)
            candidate = Candidate(post, file.parent, url, claim)
            if found.setdefault(post.post_id, candidate) != candidate:
                raise InputError(
                    f"{record.where}: another row is the same post, or has its id ({post.post_id}), and differs in "
                    "its fact-check, content or folder. Keep one, or give them distinct ids."
                )
    return list(found.values())
