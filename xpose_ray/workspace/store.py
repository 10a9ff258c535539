"""Whole-file reads and writes under one root, on any `pyarrow.fs` file system."""

import os
import posixpath
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import fs

from xpose_ray.errors import SetupError, StorageError
from xpose_ray.workspace.outages import naming_storage_faults, waits_for_store

_URI = re.compile(r"(?P<bucket>[\w+.-]+://[^/?]*)(?P<path>[^?]*)\??(?P<options>.*)", re.DOTALL)
# One PUT when the stream closes. Otherwise every object is a multipart upload of three requests, and an interrupt
# during the first of them leaves an empty object.
_S3_OPTIONS = "allow_delayed_open=true"


def is_uri(location: str | Path) -> bool:
    return "://" in str(location)


def split_uri(uri: str) -> tuple[str, str]:
    """The URI of the bucket alone, which is the same for all of its objects, and the path in it."""
    found = _URI.fullmatch(uri)
    return (f"{found['bucket']}?{found['options']}", unquote(found["path"]).strip("/")) if found else (uri, "")


@waits_for_store
def resolve(location: str | Path) -> tuple[fs.FileSystem, str]:
    """The file system and absolute path of a local path or a URI, whose path need not be percent-encoded."""
    if not is_uri(location):
        return fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
    uri = str(location)
    if found := _URI.fullmatch(uri):
        options = "&".join(filter(None, [_S3_OPTIONS * uri.startswith("s3://"), found["options"]]))
        uri = f"{found['bucket']}{quote(unquote(found['path']))}{'?' * bool(options)}{options}"
    try:
        with naming_storage_faults():
            return fs.FileSystem.from_uri(uri)
    except StorageError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise SetupError(f"Cannot open {display(location)}: {str(error).replace(uri, 'it')}") from None


def display(location: str | Path) -> str:
    """A location without the credentials and options that a URI can carry."""
    scheme, separator, rest = str(location).partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if separator else str(location)


def in_full(location: str | Path) -> str:
    """For a message about what is not there: a URI with its scheme, or a path from the root."""
    return display(location) if is_uri(location) else resolve(location)[1]


class Store:
    """Each call waits for a store that is away, and raises StorageError for a fault that does not pass."""

    before_change: Callable[[], None] | None = None
    """Called before each write or delete, to check that we still hold the lease. Workers get a copy without it."""

    def __init__(self, filesystem: fs.FileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root.rstrip("/")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "before_change": None}

    def path(self, name: str) -> str:
        """Raises SetupError if there is a link on the way."""
        path = self.root
        for step in filter(None, name.split("/")):
            path = self._unless_link(f"{path}/{step}")
        return path or "/"

    def _unless_link(self, path: str) -> str:
        """An archive from someone else can hold a link to any file that the user may read, replace or delete."""
        if isinstance(self.filesystem, fs.LocalFileSystem) and os.path.islink(path):  # noqa: PTH114 - on every blob
            raise SetupError(f"{path} is a symbolic link, which is never followed here. Put a copy in its place.")
        return path

    @waits_for_store
    def info(self, name: str = "") -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path(name))

    def exists(self, name: str) -> bool:
        return bool(self.info(name).type != fs.FileType.NotFound)

    @waits_for_store
    def entries(self, folder: str = "", recursive: bool = False) -> list[fs.FileInfo]:
        """Without hidden files, such as those that are still being written."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path(folder), True, recursive))
        return [info for info in found if not info.base_name.startswith(".")]

    def list(self, folder: str) -> list[fs.FileInfo]:
        """What the folder holds, by name. A link in it is refused."""
        return sorted(self.entries(folder), key=lambda info: self._unless_link(info.path))

    def open(self, name: str = "", compression: str | None = None) -> pa.NativeFile:
        return self.filesystem.open_input_stream(self.path(name), compression)

    @waits_for_store
    def read(self, name: str) -> bytes:
        with self.open(name) as stream:
            return bytes(stream.read())

    @waits_for_store
    def write(self, name: str, data: bytes | pa.Buffer, durable: bool = False) -> None:
        """A `durable` file has reached the disk on return, as it must before the files that it replaces are deleted."""
        self._may_change()
        write_whole(self.filesystem, self.path(name), data, durable)

    @waits_for_store
    def delete(self, name: str) -> None:
        self._may_change()
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    @waits_for_store
    def delete_folder(self, name: str) -> None:
        self._may_change()
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(name))

    def _may_change(self) -> None:
        if self.before_change:
            self.before_change()


def write_whole(filesystem: fs.FileSystem, path: str, data: bytes | pa.Buffer, durable: bool = False) -> None:
    """The file appears whole or not at all: an object store does that itself, a disk by a rename."""
    if not isinstance(filesystem, fs.LocalFileSystem):
        with filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)
        return
    draft = Path(posixpath.dirname(path), f".{uuid.uuid4().hex}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        # A failed `write` does not say to which file, and so not which disk.
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        draft.unlink(missing_ok=True)
