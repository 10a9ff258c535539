"""Users' files, on a disk or in an object store, and their text."""

import io
import json
import posixpath
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
from pyarrow import fs

from xpose_ray.errors import InputError, StorageError
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.limits import MAX_FILE_MIB, MAX_TABLE_MIB
from xpose_ray.workspace.outages import StoreRefusalError, is_outage, waits_for_store
from xpose_ray.workspace.store import Store, in_full, resolve

PIECE_CHARS = 2**20
CHUNK_BYTES = 16 * 2**20
MAX_FOLDERS = 100


@dataclass(frozen=True)
class EncodedText:
    """Kept as its bytes. As one string, a single emoji would make all of it take four bytes a character."""

    data: bytes
    encoding: str

    @classmethod
    def of(cls, data: bytes, encoding: str | None, file_name: str) -> "EncodedText":
        """Raises InputError unless all of it can be decoded."""
        import chardet

        text = cls(data, encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8")
        with refusing(f"{file_name} is not readable text", UnicodeError, LookupError, remedy="Save it as UTF-8."):
            for _ in text.pieces():
                pass
        return text

    def open(self) -> TextIO:
        """After any byte order mark, and with line ends as they are."""
        stream = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        return stream

    def pieces(self) -> Iterator[str]:
        """Each ends with a line, unless that line is very long."""
        stream = self.open()
        while piece := stream.read(PIECE_CHARS):
            yield piece + stream.readline(PIECE_CHARS)

    def whole(self) -> str:
        return self.data.decode(self.encoding).removeprefix("\ufeff")


class TooLarge(InputError):
    """A file is over the limit for its kind."""


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


@dataclass(frozen=True)
class File:
    filesystem: fs.FileSystem
    path: str

    @classmethod
    def existing(cls, location: str | Path) -> "File":
        file = cls(*resolve(location))
        if not file.is_file() and not file.is_folder():
            raise InputError(f"There is no file or folder {in_full(location)}.")
        return file

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        """In lower case, and looking through `.gz`."""
        return posixpath.splitext(self.name.lower().removesuffix(".gz"))[1]

    @property
    def parent(self) -> "File":
        return File(self.filesystem, posixpath.dirname(self.path))

    def __truediv__(self, relative: str) -> "File":
        return File(self.filesystem, posixpath.normpath(posixpath.join(self.path, relative.replace("\\", "/"))))

    def holds(self, other: "File") -> bool:
        return other.path.startswith(f"{posixpath.normpath(self.path).rstrip('/')}/")

    @property
    def written_at(self) -> datetime | None:
        return self._store.info().mtime

    @property
    def is_upload(self) -> bool:
        """Whether it came over the network, so that nothing outside its own folder may be read for it."""
        return isinstance(self.filesystem, fs.SubTreeFileSystem)

    def is_file(self) -> bool:
        return self._type() == fs.FileType.File

    def is_folder(self) -> bool:
        return self._type() == fs.FileType.Directory

    @property
    def _store(self) -> Store:
        return Store(self.filesystem, self.path)

    def files(self, recursive: bool = True) -> list["File"]:
        """The folder's files by name, without hidden ones such as macOS's `._*`. Of a file, that file."""
        if not self.is_folder():
            return [self] if self.is_file() else []
        paths = sorted(info.path for info in self._store.entries(recursive=recursive) if info.is_file)
        return [File(self.filesystem, posixpath.normpath(path)) for path in paths]

    def read(self, max_mib: int = MAX_FILE_MIB) -> bytes:
        """The content, decompressed if the name ends in `.gz`."""
        try:
            return self._read(max_mib)
        except OSError as error:
            if is_outage(error):
                raise
            raise InputError(f"Cannot read {self.path}: {error}") from error

    def read_if_fit(self, max_mib: int) -> bytes:
        """For a file that can be done without: nothing if it is absent or too large."""
        with suppress(TooLarge):
            return self.read(max_mib) if self.is_file() else b""
        return b""

    def read_text(self) -> str:
        return EncodedText.of(self.read(MAX_TABLE_MIB), None, self.name).whole()

    def read_json(self) -> Any:
        too_deep = refusing(f"{self.name} is nested too deeply to be read as JSON", RecursionError)
        with too_deep, refusing(f"{self.name} is not valid JSON in UTF-8", ValueError):
            return json.loads(self.read())

    def read_object(self) -> dict[str, Any]:
        if not isinstance(content := self.read_json(), dict):
            raise InputError(f"{self.path} must be one JSON object.")
        return content

    @waits_for_store
    def _read(self, max_mib: int) -> bytes:
        max_bytes = max_mib * 2**20
        with self._store.open(compression="detect") as stream:
            start = stream.read(CHUNK_BYTES)
            size = len(start)
            # Only a large file is asked its size. A compressed one has to be counted, and none of it is kept meanwhile.
            if size == CHUNK_BYTES and not isinstance(stream, pa.CompressedInputStream):
                size = self._store.info().size
            else:
                while size <= max_bytes and (chunk := stream.read(CHUNK_BYTES)):
                    size += len(chunk)
        if size > max_bytes:
            raise TooLarge(f"{self.name} is over {max_mib:,} MiB, which is the limit.")
        if size == len(start):
            return start
        with self._store.open(compression="detect") as stream:
            return stream.read(size)

    def _type(self) -> fs.FileType:
        try:
            return self._store.info().type
        except StorageError:
            raise
        except (OSError, ValueError):  # A name too long or with a NUL in it names no file.
            return fs.FileType.NotFound


class Speller:
    """Windows and macOS open a file whatever the letter case or accent coding of its path, so tables rely on that."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, str]] = {}

    def as_saved(self, file: File) -> File:
        try:
            return self._respelled(file)
        except StoreRefusalError:  # One object can be private. Reading it names the refusal.
            return file

    def _respelled(self, file: File) -> File:
        if file.is_file() or file.is_folder() or file.path.count("/") not in range(2, MAX_FOLDERS):
            return file
        folder = self._respelled(file.parent)
        if folder.path not in self._names:
            try:
                names = [info.base_name for info in folder._store.entries()] if folder.is_folder() else []
            except PermissionError:
                names = []
            self._names[folder.path] = {folded_name(name): name for name in sorted(names)}
        return folder / self._names[folder.path].get(folded_name(file.name), file.name)


def folded_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
