"""What `check` is asked about: a file of posts, one post, or a link to one."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from xpose_ray.commands.check.columns import added_by_check
from xpose_ray.common.api_keys import without_secrets
from xpose_ray.common.event_loop import run_to_end
from xpose_ray.config import Config
from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.exported import CHECKED_POST_ID
from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.image_store import Downloads
from xpose_ray.sources.post_rows import Post
from xpose_ray.sources.posts import COLUMNS, PostTable
from xpose_ray.sources.tabular.table_size import TableSize
from xpose_ray.sources.tabular.tables import (
    TABLE_SUFFIXES,
    Fault,
    Layout,
    Record,
    Table,
    fault_text,
    read_table,
    table_of,
)
from xpose_ray.workspace.store import is_uri, resolve
from xpose_ray.workspace.temporary import TemporaryFolder

if TYPE_CHECKING:
    from xpose_ray.sources.links.posts import Links

# Checking a file must not add to the training data, so to `check` these are the user's own columns.
UNLABELLED = COLUMNS.without("label", "split", "helpfulness")
NO_POST = ""
NO_DATES = (
    "No column was read as the date, so no page can be called older than a post. "
    "--set imports.columns.posted_at=NAME maps one."
)


@dataclass(frozen=True)
class UnreadRow(Post):
    """Stands in for a row that could not be read as a post, or is over a limit."""

    reason: str = ""
    problem: str = ""


@dataclass(frozen=True)
class StoredPost(Post):
    """Stands in for the workspace's post of that id."""


@dataclass(frozen=True)
class RecheckedRow(Post):
    """A row of a file that `check` wrote."""

    checked_as: str = ""


@dataclass(frozen=True)
class Asked:
    table: Table
    """As the user wrote it."""
    posts: list[Post]
    """One for each record."""
    folder: File
    origin: str
    notes: list[str]
    reads_files: bool = True
    """False for posts that came over the network, whose images must not be files of this machine."""
    downloads: Downloads = field(default_factory=dict)
    download_folder: TemporaryFolder | None = None
    """It lasts as long as this does."""

    @classmethod
    def in_file(cls, location: str | Path, settings: ImportSettings) -> "Asked":
        try:
            file = File.existing(location)
            table = read_table(file, UNLABELLED, settings)
        except InputError as error:
            looks_like_a_table = File(*resolve(location)).suffix in TABLE_SUFFIXES
            raise InputError(f"{error}{' For one post, use --text and --image.' * (not looks_like_a_table)}") from error
        # The results have every column in every row, also where JSON leaves some out.
        TableSize(file.name).require(cells=len(table.records) * len(table.names))
        reader = PostTable(table, settings)
        table = _without_our_columns(reader.table)
        posts = _posts(table, reader)
        notes = [table.summary + reader.times.note + reader.hints, *[NO_DATES] * ("posted_at" not in table.found)]
        return cls(table, posts, file.parent, file.path, notes)

    @classmethod
    def in_rows(cls, rows: Any, settings: ImportSettings) -> "Asked":
        """From dictionaries, a pandas or polars data frame, or an Arrow table. Paths count from the current folder."""
        if hasattr(rows, "notna"):
            # Arrow refuses a pandas column of paths, or of mixed types.
            rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
        listed = pa.table(rows).to_pylist() if hasattr(rows, "__arrow_c_stream__") else list(rows)
        if not all(isinstance(row, Mapping) for row in listed):
            raise InputError("Give `posts` as a file, a list of dictionaries or a data frame.")
        folder = File.existing(Path.cwd())
        filled = [{str(name): _plain(value) for name, value in row.items()} for row in listed]
        reader = PostTable(table_of(folder / "posts", filled, UNLABELLED, settings), settings)
        return cls(reader.table, _posts(reader.table, reader), folder, "check", [])

    @classmethod
    def alone(
        cls, text: str | None, images: Sequence[str | Path], posted_at: str | None, settings: ImportSettings
    ) -> "Asked":
        row = {"text": text or "", "image": list(map(_image_source, images)), "posted_at": posted_at}
        record = Record("The post", row, cells=row | {"image": " | ".join(map(str, images))})
        folder = File.existing(Path.cwd())
        table = Table(folder, [record], list(row), {name: name for name in row}, Layout())
        return cls(table, _posts(table, PostTable(table, settings)), folder, "check", [])

    @classmethod
    def at_link(cls, link: str, posted_at: str | None, config: Config) -> "Asked":
        from xpose_ray.sources.links.posts import Links

        (dated,), folder = cls.alone(link, (), posted_at, config.imports).posts, TemporaryFolder("link")
        with closing(Links(config.fetch)) as links:
            post, downloads = run_to_end(opened(links, replace(dated, text=None, link=link), folder.path))
        if isinstance(post, UnreadRow):
            raise InputError(post.problem)
        shown = cls.alone(post.text, post.image_sources, str(post.posted_at or "") or None, config.imports)
        return replace(shown, posts=[post], downloads=downloads, download_folder=folder)


async def opened(links: "Links", post: Post, folder: Path) -> tuple[Post, Downloads]:
    if not post.link or post.text is not None:
        return post, {}
    try:
        return await links.open(post, folder)
    except ItemError as error:
        return UnreadRow(NO_POST, without_secrets(post.link), reason=error.reason, problem=fault_text(error)), {}


def _posts(table: Table, reader: PostTable) -> list[Post]:
    """Raises InputError if no row can be read, since the cause is then the file or a setting."""

    def read(record: Record) -> Post:
        if (post := reader.read(record)).text is None:
            raise ItemError("post_is_empty", f"{record.where} is known only by its id")
        # An export of a data set's posts does not bring their evidence.
        post, checked_as = replace(post, evidence_imported=False), record.cells.get(CHECKED_POST_ID)
        return RecheckedRow(**vars(post), checked_as=str(checked_as)) if checked_as else post

    results = table.each(read)
    if not isinstance(first := results[0], Post) and not any(isinstance(result, Post) for result in results):
        raise InputError(fault_text(first))
    return [
        result if isinstance(result, Post) else _unread(record, result)
        for record, result in zip(table.records, results, strict=True)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, Path) else value


def _unread(record: Record, fault: Fault) -> UnreadRow:
    reason = "row_unreadable" if isinstance(fault, InputError) else fault.reason
    return UnreadRow(NO_POST, str(record.fields.get("text", ""))[:200], reason=reason, problem=fault_text(fault))


def _image_source(image: str | Path) -> str:
    if is_url(str(image)):
        return str(image)
    file = File.existing(image)
    return str(image) if is_uri(image) else file.path


def _without_our_columns(table: Table) -> Table:
    """For a file that `check` wrote. Our `photo` has a name that a column of images could have."""
    if not (ours := added_by_check(table.names)):
        return table
    found = {wanted: name for wanted, name in table.found.items() if name not in ours}
    misread = table.found.keys() - found.keys()
    records = [replace(r, fields=_without(r.fields, misread), others=_without(r.others, ours)) for r in table.records]
    return replace(table, records=records, names=[name for name in table.names if name not in ours], found=found)


def _without(cells: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: cell for name, cell in cells.items() if name not in names}
