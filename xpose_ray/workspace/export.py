"""A table's current rows as one file."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.workspace.evidence import EVIDENCE, EVIDENCE_SCHEMA
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.store import Store, is_uri, resolve
from xpose_ray.workspace.table_files import ROW_WRITERS, table_suffix
from xpose_ray.workspace.workspace import Workspace, retry_if_compacted, schema_of

BATCH_ROWS = 8192


def export(workspace: Workspace, table: str, file: str | Path) -> int:
    """Writes the file or object whole or leaves it as it was, and returns the number of rows."""
    if not is_uri(file):
        return _export_to_disk(workspace, table, Path(file).expanduser())
    filesystem, path = resolve(file)
    folder, _, name = path.rpartition("/")
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, f"rows{table_suffix(file)}")
        count = _export_to_disk(workspace, table, draft)
        with pa.memory_map(str(draft)) as mapped:
            Store(filesystem, folder).write(name, mapped.read_buffer())
    return count


@waits_for_store
@retry_if_compacted
def _export_to_disk(workspace: Workspace, table: str, file: Path) -> int:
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
