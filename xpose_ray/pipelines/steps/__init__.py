"""A *step* adds columns to a block of a user's own dataset. It gives one row for each that it gets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from xpose_ray.engine.stage import Stage
from xpose_ray.errors import InputError, ItemError
from xpose_ray.workspace.units import Row

Kind = Literal["text", "HTML", "an image", "images"]

ERROR = "error"
# The reason of a row that lacks what the step needs.
NO_INPUT = "no_input"
_IMAGES = ("an image", "images")


class Column(NamedTuple):
    name: str
    kind: Kind
    is_required: bool = True


class Step(ABC):
    name: str
    reads: Mapping[str, Column]
    """By the name that `results` knows each by."""
    adds: Mapping[str, pa.DataType]
    batch_size: int
    """The most rows in one of its blocks."""
    stage: Stage | None = None
    """The one whose pool of actors it needs. A step without one runs as plain tasks."""
    useful_threads = 1
    """How many cores one actor keeps busy. Fewer actors need less memory, and leave no core idle on a short dataset."""

    def load(self) -> None:
        """Called once in each actor."""

    @abstractmethod
    def results(self, rows: Sequence[Row]) -> list[Row]:
        """For each row the added cells that it has, and under `error` any ItemError."""

    def check(self, schema: pa.Schema) -> None:
        if taken := [name for name in self.adds if name in schema.names]:
            raise InputError(
                f"{self.name} adds the column {taken[0]!r}, which the dataset already has. Rename or drop yours first."
            )
        for column in (*self.reads.values(), Column(ERROR, "text", is_required=False)):
            if column.name not in schema.names and column.is_required:
                raise InputError(f"{self.name} needs the column {column.name!r}. There are: {', '.join(schema.names)}.")
            if column.name in schema.names and not _holds(kind := schema.field(column.name).type, column.kind):
                problem = f"{self.name} needs {column.kind} in the column {column.name!r}, which has {kind}."
                hint = " An image is its file's bytes, as ray.data.read_binary_files gives them."
                raise InputError(problem + hint if column.kind in _IMAGES else problem)

    def __call__(self, block: pa.Table) -> pa.Table:
        self.check(block.schema)
        cells = [_cells(block, column.name) for column in self.reads.values()]
        results = self.results([dict(zip(self.reads, row, strict=True)) for row in zip(*cells, strict=True)])
        errors = list(map(self._error, _cells(block, ERROR), (result.get(ERROR) for result in results)))
        block = block.drop_columns([ERROR] if ERROR in block.column_names else [])
        for name, kind in self.adds.items():
            block = block.append_column(name, pa.array([result.get(name) for result in results], kind))
        return block.append_column(ERROR, pa.array(errors, pa.string()))

    def _error(self, earlier: str | None, own: ItemError | None) -> str | None:
        """An earlier step's error is why an input is missing, so that needs no saying."""
        if not own or (earlier and own.reason == NO_INPUT):
            return earlier
        # A parser's message can quote half of a character.
        said = f"{self.name}: {own}".encode(errors="replace").decode()
        return f"{earlier}; {said}" if earlier else said


def _cells(block: pa.Table, name: str) -> list[Any]:
    return block[name].to_pylist() if name in block.column_names else [None] * len(block)


def _holds(column: pa.DataType, kind: Kind) -> bool:
    if pa.types.is_dictionary(column):
        return _holds(column.value_type, "an image" if kind == "images" else kind)
    if kind == "images" and (pa.types.is_list(column) or pa.types.is_large_list(column)):
        return _holds(column.value_type, "an image")
    if pa.types.is_struct(column):
        # This is how Hugging Face data sets keep an image.
        return kind in _IMAGES and "bytes" in column.names
    if column in (pa.string(), pa.large_string(), pa.string_view()):
        return kind not in _IMAGES
    return column == pa.null() or (kind != "text" and column in (pa.binary(), pa.large_binary()))
