"""Counts a table as it is read, since a small file can stand for any number of rows, cells and characters."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from xpose_ray.errors import InputError
from xpose_ray.sources import limits
from xpose_ray.sources.tabular.capped import T, call_capped

# A column's name is held once, but is stored again with every row.
_UNCOUNTED_NAME_CHARS = 100
_EMPTY_WIDE_TEXT_BYTES = sys.getsizeof("é") - 1


class TableSize:
    """Each method raises InputError as soon as the table is past a limit."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._rows = self._cells = self._bytes = 0

    def add_row(self, cells: Iterable[Any], names: Iterable[str] = ()) -> None:
        """Each item of a list or an object in a cell counts as a cell too."""
        count, size, groups = 0, _long_names(names), [cells]
        while groups:
            for cell in groups.pop():
                count += 1
                if isinstance(cell, str):
                    size += len(cell) if cell.isascii() else sys.getsizeof(cell) - _EMPTY_WIDE_TEXT_BYTES
                elif isinstance(cell, bytes):
                    size += len(cell)
                elif isinstance(cell, list | tuple):
                    groups.append(cell)
                elif isinstance(cell, dict):
                    groups.append(cell.values())
                    size += _long_names(cell)
        self._rows += 1
        self._cells += count
        self._bytes += size
        self.require(rows=self._rows, cells=self._cells, unpacked_bytes=self._bytes, row_bytes=size)

    def require(
        self,
        *,
        rows: int = 0,
        lines: int = 0,
        columns: int = 0,
        cells: int = 0,
        images: int = 0,
        unpacked_bytes: int = 0,
        row_bytes: int = 0,
    ) -> None:
        """For totals that are known without `add_row`. `lines` are rows with the blank ones."""
        if unpacked_bytes > limits.MAX_TABLE_MIB * 2**20:
            raise self.refusal(f"is over {limits.MAX_TABLE_MIB:,} MiB when unpacked")
        if rows > limits.MAX_TABLE_ROWS:
            raise self.refusal(f"has over {limits.MAX_TABLE_ROWS:,} rows")
        if lines > limits.MAX_TABLE_LINES:
            raise self.refusal(f"has over {limits.MAX_TABLE_LINES:,} rows, counting blank ones")
        if columns > limits.MAX_TABLE_COLUMNS:
            raise self.refusal(f"has over {limits.MAX_TABLE_COLUMNS:,} columns", "Leave some out.")
        if cells > limits.MAX_TABLE_CELLS:
            remedy = "Leave out columns, or save it as several files and import one at a time."
            raise self.refusal(f"has over {limits.MAX_TABLE_CELLS:,} cells", remedy)
        if images > limits.MAX_TABLE_IMAGES:
            raise self.refusal(f"names over {limits.MAX_TABLE_IMAGES:,} images")
        if row_bytes > limits.MAX_ROW_MIB * 2**20:
            remedy = "Shorten that row, or close its quotes."
            raise self.refusal(f"has a row of over {limits.MAX_ROW_MIB:,} MiB when unpacked", remedy)

    def unpacked(self, read: Callable[..., T], *arguments: Any) -> T:
        """What `read` gives, in a process that may take only so much memory."""
        try:
            return call_capped(limits.MAX_UNPACKING_MIB, read, *arguments)
        except MemoryError:
            raise self.refusal(f"takes over {limits.MAX_UNPACKING_MIB:,} MiB when unpacked") from None

    def refusal(self, excess: str, remedy: str = "Save it as several files and import one at a time.") -> InputError:
        return InputError(f"{self._file_name} {excess}, which is the limit for a table. {remedy}")


def most_json_values(text: str) -> int:
    """No parse of the text can give more values than this, apart from the outermost."""
    return sum(map(text.count, ",[{"))


def _long_names(names: Iterable[str]) -> int:
    return sum(length for length in map(len, names) if length > _UNCOUNTED_NAME_CHARS)
