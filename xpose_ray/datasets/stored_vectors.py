"""Reads the vectors that posts need from the `embeddings` table, in one pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from xpose_ray.common.plain_text import counted
from xpose_ray.encoders.towers import TowerSpec
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import committed

VECTORS_AT_ONCE = 8192

_VECTORS = "SELECT row, role, vector FROM wanted JOIN all_embeddings USING (recipe, content_id) ORDER BY row, place"
_MISSING = "SELECT recipe, count(*) AS n FROM wanted ANTI JOIN all_embeddings USING (recipe, content_id) GROUP BY ALL"

# The role, tower recipe and content id of each of a post's vectors.
Wanted = list[tuple[str, str, str]]
# A post's vectors by role.
Vectors = dict[str, list[np.ndarray]]


def read_vectors(workspace: Workspace, wanted: Sequence[Wanted], towers: Iterable[TowerSpec]) -> Iterator[Vectors]:
    """Each post's, in order. Raises SetupError if any are not there."""
    by_post = groupby(_stream(workspace, wanted, towers), key=lambda found: found[0])
    for own in wanted:
        vectors: Vectors = defaultdict(list)
        for _, role, vector in next(by_post)[1] if own else ():
            vectors[role].append(vector)
        yield vectors


def failed_vectors(workspace: Workspace) -> set[tuple[str, str]]:
    """By tower recipe and content id. They are counted in `failures`, and no `xpose embed` would bring them."""
    query = f"SELECT recipe, item_id {committed('failures', 'latest_outcomes')} WHERE stage = 'embeddings'"
    return {(row["recipe"], row["item_id"]) for row in workspace.query(query).to_pylist()}


def stored_width(workspace: Workspace, tower: TowerSpec) -> int | None:
    query = "SELECT len(vector) AS width FROM stored_embeddings SEMI JOIN tower USING (recipe) LIMIT 1"
    # Any post's vector will do, even if the workspace is a view of others.
    found = workspace.around(None).query(query, tower=pa.table({"recipe": [tower.recipe]}))
    return next(iter(found["width"].to_pylist()), None)


def _stream(
    workspace: Workspace, wanted: Sequence[Wanted], towers: Iterable[TowerSpec]
) -> Iterator[tuple[int, str, np.ndarray]]:
    flat = [(number, place, *item) for number, items in enumerate(wanted) for place, item in enumerate(items)]
    table = pa.table(dict(zip(("row", "place", "role", "recipe", "content_id"), zip(*flat, strict=True), strict=True)))
    names = {tower.recipe: tower.name for tower in towers}
    for missing in workspace.query(_MISSING, wanted=table).to_pylist():
        some = counted(missing["n"], "text or image has", "texts or images have")
        remedy = "Run `xpose embed` with the same --config and --set first."
        raise SetupError(f"{some} no vector from {names[missing['recipe']]}. {remedy}")
    for batch in workspace.stream(_VECTORS, VECTORS_AT_ONCE, wanted=table):
        lengths = batch["vector"].value_lengths().to_numpy()
        values = np.split(batch["vector"].flatten().to_numpy(), np.cumsum(lengths)[:-1])
        yield from zip(batch["row"].to_pylist(), batch["role"].to_pylist(), values, strict=True)
