"""Which posts a build covers, and in which groups they are planned."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import pyarrow as pa

from xpose_ray.engine.settings import RunSettings
from xpose_ray.workspace import Workspace

T = TypeVar("T")

# One process plans this many posts at a time.
POSTS_PER_GROUP = 500


def post_ids_of(workspace: Workspace, condition: str = "true", **tables: pa.Table) -> pa.ChunkedArray:
    """The posts that are known by more than their id and meet an SQL condition, in the order of their import."""
    query = f"SELECT post_id FROM posts WHERE text IS NOT NULL AND ({condition}) ORDER BY commit_id, position"
    return workspace.query(query, **tables)["post_id"].cast(pa.string())


def slices(values: pa.ChunkedArray | pa.Table, size: int) -> list[Any]:
    return [values.slice(start, size) for start in range(0, len(values), size)]


def groups_to_plan(post_ids: pa.ChunkedArray, settings: RunSettings) -> list[pa.ChunkedArray]:
    return slices(post_ids, min(POSTS_PER_GROUP, settings.posts_per_wave))


def in_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
