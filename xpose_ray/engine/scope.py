"""Which posts a build covers, and in which groups they are planned."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from xpose_ray.engine.settings import RunSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.lookup import Index, Scan
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.scratch import Ids
from xpose_ray.workspace.workspace import retry_if_compacted

T = TypeVar("T")

IDS_AT_ONCE = 10_000
# The driver holds the rows of this many posts at a time.
POSTS_PER_GROUP = 2500


@waits_for_store
@retry_if_compacted
def post_ids_of(workspace: Workspace, condition: str = "true", **tables: pa.Table) -> Ids:
    """The posts that are known by more than their id and meet an SQL condition, in the order of their import."""
    query = f"SELECT post_id FROM posts WHERE text IS NOT NULL AND ({condition}) ORDER BY commit_id, position"
    return Ids(batch["post_id"].to_pylist() for batch in workspace.stream(query, IDS_AT_ONCE, **tables))


def group_size(settings: RunSettings) -> int:
    return min(POSTS_PER_GROUP, settings.posts_per_wave)


def lookup_for(workspace: Workspace, post_ids: Ids, settings: RunSettings) -> Scan:
    """With only one group, building an index would take longer than reading the tables through."""
    return (Index if len(post_ids) > group_size(settings) else Scan)(workspace.store)


def in_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
