"""Users' files, on a disk or in an object store."""

import json
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow import fs

from xpose_ray.errors import InputError, StorageError
from xpose_ray.workspace.outages import is_outage, waits_for_store
from xpose_ray.workspace.store import resolve


@dataclass(frozen=True)
class File:
    filesystem: fs.FileSystem
    path: str

    @classmethod
    def existing(cls, location: str | Path) -> "File":
        file = cls(*resolve(location))
        if not file.is_file() and not file.is_folder():
            raise InputError(f"There is no file or folder {file.path}.")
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

    def is_file(self) -> bool:
        return self._type() == fs.FileType.File

    def is_folder(self) -> bool:
        return self._type() == fs.FileType.Directory

    @waits_for_store
    def files(self, recursive: bool = True) -> list["File"]:
        """The folder's files by name, without hidden ones such as macOS's `._*`."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=recursive))
        paths = sorted(info.path for info in found if info.is_file and not info.base_name.startswith("."))
        return [File(self.filesystem, posixpath.normpath(path)) for path in paths]

    def read(self) -> bytes:
        """The content, decompressed if the name ends in `.gz`."""
        try:
            return self._read()
        except OSError as error:
            if is_outage(error):
                raise
            raise InputError(f"Cannot read {self.path}: {error}") from error

    def read_text(self, encoding: str | None = None) -> str:
        import chardet

        data = self.read()
        try:
            return data.decode(encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8")
        except (UnicodeDecodeError, LookupError) as error:
            raise InputError(f"{self.name} is not readable text ({error}). Save it as UTF-8.") from error

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except UnicodeDecodeError as error:
            raise InputError(f"{self.name} is not readable text ({error}). Save it as UTF-8.") from error
        except ValueError as error:
            raise InputError(f"{self.name} is not valid JSON: {error}") from error
        except RecursionError as error:
            raise InputError(f"{self.name} is nested too deeply to be read as JSON.") from error

    @waits_for_store
    def _read(self) -> bytes:
        with self.filesystem.open_input_stream(self.path) as stream:
            return bytes(stream.read())

    @waits_for_store
    def _info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def _type(self) -> fs.FileType:
        try:
            return self._info().type
        except StorageError:
            raise
        except (OSError, ValueError):  # A name too long or with a NUL in it names no file.
            return fs.FileType.NotFound
