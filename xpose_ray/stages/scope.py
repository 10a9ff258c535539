"""Which posts a build covers, in which groups, and which stages those posts have no use for."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from xpose_ray.config import Config, RunSettings, with_overrides
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.lookup import Index, Scan
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.scratch import Ids
from xpose_ray.workspace.workspace import retry_if_compacted

T = TypeVar("T")

IDS_AT_ONCE = 10_000
# The driver holds the rows of this many posts at a time.
POSTS_PER_GROUP = 2500

X_POSE_IS_PRIVATE = (
    "X-POSE's public files have ids and labels, but no post text, images or excerpts. Ask for the full set, with an "
    "academic e-mail address, at https://huggingface.co/datasets/stefpapad/X-POSE. Put its xpose_*_INTERNAL.csv, "
    "minicpm_excerpts_*_INTERNAL.csv and images/ beside the public files, and run `xpose import xpose` again."
)


@waits_for_store
@retry_if_compacted
def post_ids_of(workspace: Workspace, condition: str = "true", **tables: pa.Table) -> Ids:
    """The posts that are known by more than their id and meet an SQL condition, in the order of their import."""
    query = f"SELECT post_id FROM posts WHERE text IS NOT NULL AND ({condition}) ORDER BY commit_id, position"
    return Ids(batch["post_id"].to_pylist() for batch in workspace.stream(query, IDS_AT_ONCE, **tables))


def group_size(settings: RunSettings) -> int:
    return min(POSTS_PER_GROUP, settings.posts_per_wave)


def lookup_for(workspace: Workspace, post_ids: Ids, settings: RunSettings) -> Scan:
    """An index pays from the second group on."""
    return (Index if len(post_ids) > group_size(settings) else Scan)(workspace.store)


def in_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group


def posts_with_content(workspace: Workspace) -> Ids:
    """Raises SetupError if there is none."""
    if post_ids := post_ids_of(workspace):
        return post_ids
    imported_evidence = workspace.current("posts", ["evidence_imported"])["evidence_imported"].to_pylist()
    if not imported_evidence:
        raise SetupError(f"{workspace.location} has no posts. Add some with `xpose import posts FILE`.")
    if any(imported_evidence):
        raise SetupError(X_POSE_IS_PRIVATE)
    raise SetupError(
        f"The posts in {workspace.location} have ids and labels, but no text or images. Import them again with the X "
        "API or a file of posts; see docs/community-notes.md."
    )


def without_idle_stages(workspace: Workspace, config: Config) -> Config:
    """When every post came with its excerpts, the VLMs need not be fetched, or even be accessible."""
    if len(workspace.query("SELECT 1 FROM posts WHERE evidence_imported IS NOT true LIMIT 1")):
        return config
    idle = ["claims", "search", "fetch", "captions", *(["excerpts"] if config.credibility.enabled else [])]
    return with_overrides(config, {f"{stage}.enabled": False for stage in idle})
