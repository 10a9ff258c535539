"""Unit vectors that are kept in the workspace as Parquet parts, to which any worker can add, and searched exactly."""

import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.workspace import parts
from xpose_ray.workspace.store import Store

# Each vector is float16 bytes.
_SCHEMA = pa.schema({"id": pa.string(), "vector": pa.binary()})


class VectorIndex:
    def __init__(self, store: Store, name: str, recipe: str) -> None:
        self._store, self._folder = store, f"index/{name}-vectors-{recipe}"

    def missing(self, ids: pa.Array) -> list[str]:
        stored = parts.dataset(self._store, self._folder, _SCHEMA).to_table(["id"])["id"]
        return list(ids.filter(pc.invert(pc.is_in(ids, stored))).to_pylist())

    def add(self, ids: Sequence[str], vectors: np.ndarray) -> None:
        rows = pa.table({"id": ids, "vector": [row.tobytes() for row in vectors.astype(np.float16)]}, _SCHEMA)
        parts.write_part(self._store, self._folder, uuid.uuid4().hex, rows)

    def compact(self) -> None:
        parts.compact(self._store, self._folder, _SCHEMA)

    def load(self, ids: pa.Array) -> "Vectors":
        """Those of these ids that it has."""
        stored = parts.dataset(self._store, self._folder, _SCHEMA).to_table()
        rows = stored.take(pc.index_in(ids, stored["id"]).drop_null())
        values = np.frombuffer(b"".join(rows["vector"].to_pylist()), np.float16)
        return Vectors(rows["id"].to_pylist(), values.reshape(len(rows), -1 if len(rows) else 0).astype(np.float32))


class Vectors:
    def __init__(self, ids: Sequence[str], matrix: np.ndarray) -> None:
        self._ids, self._matrix = ids, matrix

    def __len__(self) -> int:
        return len(self._ids)

    def nearest(self, queries: np.ndarray, limit: int, min_cosine: float) -> list[str]:
        """The ids that are nearest to any of the queries, nearest first."""
        cosines = (self._matrix @ queries.T).max(1)
        near = np.flatnonzero(cosines >= min_cosine)
        return [self._ids[row] for row in near[np.argsort(-cosines[near], kind="stable")[:limit]]]
