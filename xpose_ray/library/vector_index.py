"""Unit vectors that are kept in the workspace as Parquet parts, to which any worker can add, and searched exactly."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from xpose_ray.workspace import parts
from xpose_ray.workspace.store import Store

# Each vector is float16 bytes.
SCHEMA = pa.schema({"id": pa.string(), "vector": pa.binary()})


class Vectors(NamedTuple):
    ids: list[str]
    matrix: np.ndarray

    def nearest(self, queries: np.ndarray, limit: int, min_cosine: float) -> list[str]:
        """The ids that are nearest to any of the queries, nearest first."""
        cosines = (self.matrix @ queries.T).max(1)
        near = np.flatnonzero(cosines >= min_cosine)
        return [self.ids[row] for row in near[np.argsort(-cosines[near], kind="stable")[:limit]]]


class VectorIndex:
    """A damaged part counts as missing, so its vectors are made again."""

    def __init__(self, store: Store, name: str, recipe: str) -> None:
        self._store, self.folder = store, f"index/{name}-vectors-{recipe}"

    def missing(self, ids: pa.Array) -> list[str]:
        return list(ids.filter(pc.invert(pc.is_in(ids, self._stored()["id"]))).to_pylist())

    def add(self, ids: Sequence[str], vectors: np.ndarray) -> None:
        rows = pa.table({"id": ids, "vector": [row.tobytes() for row in vectors.astype(np.float16)]}, SCHEMA)
        parts.write_part(self._store, self.folder, uuid.uuid4().hex, rows)

    def compact(self) -> None:
        for name, rows in read_vectors(self._store, self.folder).items():
            if rows is None:
                self._store.delete(name)
        parts.compact(self._store, self.folder, SCHEMA)

    def load(self, ids: pa.Array) -> Vectors | None:
        """Those of these ids that it has, if it has any."""
        stored = self._stored()
        rows = stored.take(pc.index_in(ids, stored["id"]).drop_null())
        values = np.frombuffer(b"".join(rows["vector"].to_pylist()), np.float16)
        return Vectors(rows["id"].to_pylist(), values.reshape(len(rows), -1).astype(np.float32)) if rows else None

    def _stored(self) -> pa.Table:
        return pa.concat_tables([SCHEMA.empty_table(), *filter(None, read_vectors(self._store, self.folder).values())])


@parts.retry_if_compacted
def read_vectors(store: Store, folder: str) -> dict[str, pa.Table | None]:
    """The rows of each file in the folder, or None if it is damaged."""

    def read(name: str) -> pa.Table | None:
        data = pa.BufferReader(store.read(name))
        try:
            file = pq.ParquetFile(data, page_checksum_verification=True)
            return file.read(use_threads=False).replace_schema_metadata() if file.schema_arrow == SCHEMA else None
        except (pa.ArrowException, OSError):
            return None

    names = [f"{folder}/{file.base_name}" for file in store.list(folder)]
    return dict(zip(names, parts.each_at_once(store, read, names), strict=True))
