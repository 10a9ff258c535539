"""Finds the tables of a Community Notes download, zipped or plain, and streams their columns by name."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import chardet
import pyarrow as pa
import pyarrow.csv

from xpose_ray.errors import InputError
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import ImportReport
from xpose_ray.sources.tabular.columns import NO_HEADER, Columns, Line, plain_name
from xpose_ray.sources.tabular.delimited import find_layout
from xpose_ray.workspace.outages import naming_storage_faults

SUFFIXES = (".tsv", ".csv", ".txt", ".zip")
# The reader holds a few dozen blocks ahead, so this bounds the memory.
BLOCK_BYTES = 2 * 2**20
HEAD_BYTES = 2**16
UNICODE = ("utf-8", "utf-16")
MAX_SKIPPED_ROWS = 1000
_NULL = ["", " ", "NA", "NaN", "nan", "null", "NULL", "n/a", "N/A", "#N/A"]
_CUT_SHORT = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_IF_RESAVED = "Use the file as X gives it: a spreadsheet rounds its ids and may change its encoding (imports.encoding)."
_ANY_TABLE = Columns({name: (name,) for name in ("noteId", "classification", "helpfulnessLevel")}, required=("noteId",))
# With the spellings of pandas, of spreadsheets, and of a space after each delimiter.
_TRUE, _FALSE = (
    [space + word for word in (digit, f"{digit}.0", name, name.title(), name.upper()) for space in ("", " ")]
    for digit, name in (("1", "true"), ("0", "false"))
)


@dataclass(frozen=True)
class Shard:
    file: File
    member: str | None
    """The table's name inside a zip."""
    size: int
    encoding: str = "utf-8"
    delimiter: str = "\t"
    header: Line = NO_HEADER
    quoted: bool = False

    def __str__(self) -> str:
        return f"{self.member} in {self.file.path}" if self.member else self.file.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.member or self.file.name).lower()

    @property
    def columns(self) -> list[str]:
        return list(map(plain_name, self.header.cells))

    def has(self, column: str) -> bool:
        return plain_name(column) in self.columns

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _explaining(self):
            if self.member is None:
                # X serves some shards gzipped under a plain name.
                with self.file.filesystem.open_input_stream(self.file.path, compression=None) as stream:
                    compression = "gzip" if stream.read(2) == b"\x1f\x8b" else None
                with self.file.filesystem.open_input_stream(self.file.path, compression) as stream:
                    yield stream
            else:
                with _archive(self.file) as archive, archive.open(self.member) as stream:
                    yield stream

    def batches(
        self, types: Mapping[str, pa.DataType], optional: Sequence[str], report: ImportReport
    ) -> Iterator[pa.RecordBatch]:
        """The named columns; an optional one that is absent is null. A row of the wrong width is reported."""
        for name in types:
            if (found := self.columns.count(plain_name(name))) > 1 or not (found or name in optional):
                raise InputError(f"{self} must have one column {name}, and has {found}. Use the file as X gives it.")
        ours = {plain_name(name): name for name in types}
        skipped: list[str] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f" {self.delimiter}"):
                skipped.append(f"{self.name}, row {row.number}: {row.actual_columns} of {row.expected_columns} cells")
            return "skip" if len(skipped) <= MAX_SKIPPED_ROWS else "error"

        names = [ours.get(name, name) for name in self.columns]
        with self.open() as stream:
            yield from pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=BLOCK_BYTES,
                    column_names=names,
                    # Not `skip_rows`, which refuses a shard that has only its header.
                    skip_rows_after_names=self.header.number,
                    encoding=self.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=self.quoted and '"',
                    newlines_in_values=self.quoted,
                    invalid_row_handler=skip,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict(types),
                    include_columns=list(types),
                    include_missing_columns=True,
                    true_values=_TRUE,
                    false_values=_FALSE,
                    null_values=_NULL,
                ),
            )
        if skipped:
            report.problems["malformed_row"] += skipped


def find_shards(sources: Sequence[File], encoding: str | None, report: ImportReport) -> tuple[list[Shard], list[Shard]]:
    """The shards of notes and of ratings, told apart by their columns."""
    files = [file for source in sources for file in source.files() if file == source or file.suffix in SUFFIXES]
    notes: list[Shard] = []
    ratings: dict[str, Shard] = {}
    others = []
    for shard in (shard for file in files for shard in _shards_in(file, encoding)):
        if shard.has("noteId") and shard.has("classification"):
            notes.append(shard)
        elif shard.has("noteId") and (shard.has("helpfulnessLevel") or shard.has("notHelpful")):
            # A zip beside its unzipped table is one shard. Two days' downloads would count most votes twice.
            if (twin := ratings.setdefault(shard.name, shard)).size != shard.size:
                raise InputError(f"{twin} and {shard} are from two downloads. Each is cumulative: give only the later.")
        elif shard.name.startswith(("notes-", "ratings-")):
            start = shard.delimiter.join(shard.header.cells)
            raise InputError(
                f"{shard} does not begin with the header of X's notes or ratings, but with {start[:80]!r}. "
                "Use the file as X gives it, or name its encoding with --set imports.encoding=NAME."
            )
        else:
            others.append(shard.name)
    if not notes:
        raise InputError(
            f"There are no notes in {', '.join(source.path for source in sources)}. Give X's notes-*.zip or "
            "notes-*.tsv, whose first row names noteId and classification, along with the ratings."
        )
    if others:
        report.notes.append(f"Neither notes nor ratings, so not read: {', '.join(others)}.")
    return notes, list(ratings.values())


def _shards_in(file: File, encoding: str | None) -> Iterator[Shard]:
    sizes: dict[str | None, int] = {None: file.filesystem.get_file_info(file.path).size}
    if file.suffix == ".zip":
        with _explaining(file.path), _archive(file) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and "/." not in f"/{m.filename}"]
            sizes = {member.filename: member.file_size for member in members}
    for member, size in sizes.items():
        shard = Shard(file, member, size)
        with shard.open() as stream:
            head = stream.read(HEAD_BYTES)
            # X writes UTF-8, and PowerShell turns it into UTF-16. The head of a file is too little to tell any other.
            found = encoding or chardet.detect(head, include_encodings=UNICODE, no_match_encoding="utf-8")["encoding"]
            text = head.decode(found or "utf-8", errors="replace").removeprefix("\ufeff")
        delimiter, header = find_layout(text, _ANY_TABLE, "\t")
        # X quotes nothing, so in its own files a quote that opens a note must not swallow the rows after it.
        quoted = delimiter != "\t" or bool(re.search(r'"note.?id"', text, re.IGNORECASE))
        yield replace(shard, encoding=found or "utf-8", delimiter=delimiter, header=header, quoted=quoted)


@contextmanager
def _archive(file: File) -> Iterator[zipfile.ZipFile]:
    with file.filesystem.open_input_file(file.path) as stream, zipfile.ZipFile(stream) as archive:
        yield archive


@contextmanager
def _explaining(where: object) -> Iterator[None]:
    with (
        refusing(f"Cannot read {where}", pa.ArrowInvalid, UnicodeError, LookupError, remedy=_IF_RESAVED),
        refusing(f"Cannot read {where}", *_CUT_SHORT, remedy="If the download was cut short, fetch it again."),
        naming_storage_faults(),
    ):
        yield
