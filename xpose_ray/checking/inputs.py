"""What `check` is asked about: a file of posts, or one post."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.post_rows import Post, is_url
from xpose_ray.sources.posts import COLUMNS, columns_note, posts_of
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.sources.tables import Record, read_table
from xpose_ray.workspace.units import Row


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

    @classmethod
    def in_file(cls, location: str | Path, settings: ImportSettings) -> "Asked":
        file = File.existing(location)
        records = read_table(file, COLUMNS, settings)
        if not records:
            raise InputError(f"{file.name} has no rows.")
        types = pq.read_schema(pa.BufferReader(file.read())) if file.suffix == ".parquet" else None
        posts = posts_of(records, settings, file.suffix == ".xlsx")
        return cls(
            [record.cells for record in records], posts, file.parent, file.path, [columns_note(file, records)], types
        )

    @classmethod
    def alone(
        cls, text: str | None, images: Sequence[str | Path], date: str | None, settings: ImportSettings
    ) -> "Asked":
        sources = [str(image) if is_url(str(image)) else File.existing(image).path for image in images]
        row = {"text": text or "", "image": sources, "posted_at": date}
        posts = posts_of([Record("The post", row, {}, {}, row)], settings)
        return cls([row | {"image": " | ".join(map(str, images))}], posts, File.existing(Path.cwd()), "check", [])
