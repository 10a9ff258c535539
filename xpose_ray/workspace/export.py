"""A table's current rows as one file."""

import csv
import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.errors import SetupError
from xpose_ray.workspace.evidence import EVIDENCE, EVIDENCE_SCHEMA
from xpose_ray.workspace.workspace import Workspace, retry_if_compacted, schema_of

BATCH_ROWS = 8192
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@retry_if_compacted
def export(workspace: Workspace, table: str, file: Path) -> int:
    """Writes the file whole or leaves it as it was, and returns the number of rows."""
    schema = EVIDENCE_SCHEMA if table == "evidence" else schema_of(table)
    write = _WRITERS.get(file.suffix.lower())
    if write is None:
        raise SetupError(f"Cannot tell the format of {file.name}. End the name with {', '.join(_WRITERS)}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.draft")
    order = "commit_id, position" if "position" in schema.names else "commit_id"
    try:
        batches = workspace.stream(EVIDENCE if table == "evidence" else f"FROM {table} ORDER BY {order}", BATCH_ROWS)
        rows = write(draft, schema, (batch.cast(schema) for batch in batches))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return rows


def _write_parquet(file: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    rows = 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += len(batch)
    return rows


def _write_jsonl(file: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    rows = 0
    with file.open("w", encoding="utf-8", newline="\n") as stream:
        for batch in batches:
            stream.writelines(f"{_to_json(row)}\n" for row in batch.to_pylist())
            rows += len(batch)
    return rows


def _write_csv(file: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    rows = 0
    # Without the byte-order mark, Excel garbles whatever is not ASCII.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(schema.names)
        for batch in batches:
            writer.writerows([_csv_cell(value) for value in row.values()] for row in batch.to_pylist())
            rows += len(batch)
    return rows


def _iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _to_json(value: Any) -> str:
    # Many readers of JSON Lines also break lines at these three.
    line_breaks = {ord(mark): f"\\u{ord(mark):04x}" for mark in "\x85\u2028\u2029"}
    return json.dumps(value, ensure_ascii=False, default=_iso).translate(line_breaks)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    if isinstance(value, datetime):
        return _iso(value)
    return _to_json(value) if isinstance(value, list | dict) else value


_WRITERS: dict[str, Callable[[Path, pa.Schema, Iterable[pa.RecordBatch]], int]] = {
    ".parquet": _write_parquet,
    ".jsonl": _write_jsonl,
    ".csv": _write_csv,
}
