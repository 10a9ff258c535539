"""What `check` is asked about: a file of posts, or one post."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.checking.columns import added_by_check
from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.post_rows import Post, is_url
from xpose_ray.sources.posts import COLUMNS, columns_read, posts_of
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.sources.tables import TABLE_SUFFIXES, Record, delimiter_of, read_table
from xpose_ray.workspace.store import is_uri, resolve
from xpose_ray.workspace.table_files import FORMULA_STARTS
from xpose_ray.workspace.units import Row

# Checking a file must not add to the training data, so to `check` these are the user's own columns.
FOR_TRAINING = ("label", "split", "helpfulness")
UNLABELLED = replace(COLUMNS, names={ours: names for ours, names in COLUMNS.names.items() if ours not in FOR_TRAINING})


@dataclass(frozen=True)
class Asked:
    rows: list[Row]
    """As the user wrote them."""
    posts: list[Post]
    """One for each row."""
    folder: File
    origin: str
    notes: list[str]
    types: pa.Schema | None = None
    """Those of the columns, where the file says."""
    delimiter: str = ","

    @classmethod
    def in_file(cls, location: str | Path, settings: ImportSettings) -> "Asked":
        try:
            file = File.existing(location)
            records = read_table(file, UNLABELLED, settings)
        except InputError as error:
            looks_like_a_table = File(*resolve(location)).suffix in TABLE_SUFFIXES
            raise InputError(f"{error}{' For one post, use --text and --image.' * (not looks_like_a_table)}") from error
        records = list(map(_as_before_the_last_check, records))
        if not records:
            raise InputError(f"{file.name} has no rows.")
        types = pq.read_schema(pa.BufferReader(file.read())) if file.suffix == ".parquet" else None
        posts = posts_of(records, settings, file.suffix == ".xlsx")
        is_csv = file.suffix == ".csv"
        delimiter = (
            delimiter_of(file, file.read_text(settings.encoding), UNLABELLED.renamed(settings.columns))
            if is_csv
            else ","
        )
        note = f"{file.name}: read {columns_read(records)}."
        return cls([record.cells for record in records], posts, file.parent, file.path, [note], types, delimiter)

    @classmethod
    def alone(
        cls, text: str | None, images: Sequence[str | Path], date: str | None, settings: ImportSettings
    ) -> "Asked":
        sources = list(map(_image_source, images))
        row = {"text": text or "", "image": sources, "posted_at": date}
        posts = posts_of([Record("The post", row, {}, {}, row)], settings)
        return cls([row | {"image": " | ".join(map(str, images))}], posts, File.existing(Path.cwd()), "check", [])


def _image_source(image: str | Path) -> str:
    if is_url(str(image)):
        return str(image)
    file = File.existing(image)
    return str(image) if is_uri(image) else file.path


def _as_before_the_last_check(record: Record) -> Record:
    """A file that `check` wrote loses our columns, and the apostrophes that kept its text from being formulas."""
    if not (ours := added_by_check(list(record.cells))):
        return record

    def restored(cells: Row) -> Row:
        guarded = tuple(f"'{start}" for start in FORMULA_STARTS)
        return {
            name: cell[1:] if isinstance(cell, str) and cell.startswith(guarded) else cell
            for name, cell in cells.items()
            if name not in ours
        }

    return replace(record, fields=restored(record.fields), others=restored(record.others), cells=restored(record.cells))
