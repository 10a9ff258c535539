"""Reads back what `xpose export` and `xpose check` wrote, edited since or not."""

import json
import posixpath
import re
from typing import Any

from xpose_ray.errors import InputError
from xpose_ray.sources.image_store import ExportedImage
from xpose_ray.sources.tabular.cells import Record, as_label, as_text
from xpose_ray.sources.tabular.columns import is_blank
from xpose_ray.sources.tabular.table_size import TableSize, most_json_values
from xpose_ray.sources.tabular.tables import Table
from xpose_ray.workspace.schemas import CORE_TABLES
from xpose_ray.workspace.store import is_uri
from xpose_ray.workspace.table_files import unguarded
from xpose_ray.workspace.units import Row

CHECKED_POST_ID = "xpose_post_id"
# No table of a user's own has all of these.
_MARKS = {
    "posts": {"post_id", "images", "image_sources"},
    "pages": {"page_id", "images", "image_sources"},
    "replies": {"reply_id", "missing_parent_id"},
    "check": {CHECKED_POST_ID},
}


def is_export(table: Table, of: str) -> bool:
    return _MARKS[of] <= set(table.names)


def restored(table: Table) -> Table:
    """Without the apostrophes that kept a spreadsheet from taking our texts for formulas."""
    if not any(is_export(table, of) for of in _MARKS):
        return table
    _require_json_cells_fit(table)
    # In place, since a copy of a large table would double its memory.
    for record in table.records if table.layout.header else ():
        for cells in (record.fields, record.others, record.cells):
            cells.update({name: unguarded(cell) for name, cell in cells.items()})
    return table


def _require_json_cells_fit(table: Table) -> None:
    """An export has lists and objects written out as JSON, whose items count as cells once they are parsed."""
    written = (record.cells.get(name) for record in table.records for name in ("extra", "images", "image_sources"))
    items = sum(most_json_values(cell) for cell in written if isinstance(cell, str))
    TableSize(table.file.name).require(cells=items + sum(len(record.cells) for record in table.records))


def exact_text(table: Table, record: Record, column: str = "text") -> str | None:
    """With the spaces round it. A spreadsheet cannot tell null from an empty text."""
    cell = record.cells.get(table.found.get(column, column))
    return cell if cell is None or isinstance(cell, str) else as_text(cell)


def read_flag(record: Record, column: str) -> bool:
    return as_label(record.cells.get(column)) in ("true", "1")


def read_extra(record: Record, of: str) -> Row:
    """The `extra` that was exported, and the columns that were added since."""
    added = {name: cell for name, cell in record.extra.items() if name not in CORE_TABLES[of].schema.names}
    return _parsed(record, "extra", dict) | added


def read_images(record: Record, may_download: bool) -> dict[str, ExportedImage]:
    """By the name that each had. A post's URLs were its user's own, but a page's are a stranger's."""
    blobs = list(map(as_text, _parsed(record, "images", list)))
    sources = list(map(as_text, _parsed(record, "image_sources", list)))
    if len(sources) != len(blobs) or not all(re.fullmatch("[0-9a-f]{64}", blob) for blob in blobs):
        raise InputError(
            f"{record.where}: `images` and `image_sources` are not as they were exported. To name other images, "
            "delete the column `image_sources` and put their paths in `images`."
        )
    first_folder = posixpath.dirname(as_text(record.cells.get("imported_from")))

    def places(source: str) -> list[str]:
        return [source] * may_download if is_uri(source) else [source, posixpath.join(first_folder, source)]

    return {source: ExportedImage(blob, places(source)) for source, blob in zip(sources, blobs, strict=True)}


def _parsed(record: Record, column: str, kind: type) -> Any:
    value = record.cells.get(column)
    try:
        value = kind() if is_blank(value) else json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, kind):
        raise InputError(f"{record.where}: `{column}` is no longer the JSON that was exported.")
    return value
