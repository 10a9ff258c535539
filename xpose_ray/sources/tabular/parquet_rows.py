"""Reads the rows of a Parquet file, once they are known to fit."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.errors import InputError
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.tabular.table_size import TableSize

BATCH_BYTES = 128 * 2**20
MAX_BATCH_ROWS = 64
MAX_BATCHES = 20_000


def read_parquet(data: bytes, file_name: str) -> tuple[pa.Schema, Iterator[dict[str, Any]]]:
    """No size in the footer shows what repeated values unpack to, so a capped process counts them first."""
    # Imported here, so that the capped process starts without the workspace's libraries.
    from xpose_ray.workspace.parts import holds_objects

    TableSize(file_name).unpacked(_require_fit, data, file_name)
    parquet = _opened(data)
    if objects := [column.name for column in parquet.schema_arrow if holds_objects([column])]:
        raise InputError(f"{file_name}: {objects[0]} holds Python objects, which could run code. Leave it out.")
    if twice := [name for name in parquet.schema_arrow.names if parquet.schema_arrow.get_field_index(name) < 0]:
        raise InputError(f"{file_name} has two columns named {twice[0]!r}. Rename one.")
    return parquet.schema_arrow, _rows(parquet, file_name)


def _require_fit(data: bytes, file_name: str) -> None:
    """It reads all of the file, and so also finds any damage."""
    size = TableSize(file_name)
    with refusing(f"{file_name} is not a whole Parquet file", pa.ArrowException, OSError, ValueError, OverflowError):
        parquet = _opened(data)
        footer = parquet.metadata
        size.require(rows=footer.num_rows, columns=footer.num_columns)
        groups = map(footer.row_group, range(footer.num_row_groups))
        chunks = [group.column(number) for group in groups for number in range(footer.num_columns)]
        size.require(cells=sum(chunk.num_values for chunk in chunks))
        size.require(unpacked_bytes=sum(chunk.total_uncompressed_size for chunk in chunks))
        for row in _rows(parquet, file_name):
            size.add_row(row.values(), row)


def _opened(data: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)


def _rows(parquet: pq.ParquetFile, file_name: str) -> Iterator[dict[str, Any]]:
    footer = parquet.metadata
    # Any one row may repeat nearly all that its row group stores.
    largest = max([1, *(footer.row_group(number).total_byte_size for number in range(footer.num_row_groups))])
    batch_rows = min(max(BATCH_BYTES // largest, footer.num_rows // MAX_BATCHES, 1), MAX_BATCH_ROWS)
    for batch in parquet.iter_batches(batch_rows, use_threads=False):
        TableSize(file_name).require(unpacked_bytes=batch.nbytes)
        yield from batch.to_pylist()
