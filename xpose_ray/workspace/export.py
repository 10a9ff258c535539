"""A table's current rows as one file."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.workspace.evidence import EVIDENCE, EVIDENCE_SCHEMA
from xpose_ray.workspace.table_files import ROW_WRITERS, table_suffix
from xpose_ray.workspace.workspace import Workspace, retry_if_compacted, schema_of

BATCH_ROWS = 8192


@retry_if_compacted
def export(workspace: Workspace, table: str, file: Path) -> int:
    """Writes the file whole or leaves it as it was, and returns the number of rows."""
    schema, suffix = EVIDENCE_SCHEMA if table == "evidence" else schema_of(table), table_suffix(file)
    order = "commit_id, position" if "position" in schema.names else "commit_id"
    sizes = []

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in workspace.stream(
            EVIDENCE if table == "evidence" else f"FROM {table} ORDER BY {order}", BATCH_ROWS
        ):
            sizes.append(len(batch))
            yield batch.cast(schema)

    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.draft")
    try:
        if suffix == ".parquet":
            with pq.ParquetWriter(draft, schema, compression="zstd") as writer:
                for batch in batches():
                    writer.write_batch(batch)
        else:
            ROW_WRITERS[suffix](draft, schema.names, (row for batch in batches() for row in batch.to_pylist()))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return sum(sizes)
