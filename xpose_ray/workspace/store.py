"""Whole-file reads and writes under one root, on any `pyarrow.fs` file system."""

import os
import posixpath
import uuid
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from xpose_ray.errors import SetupError


def resolve(location: str | Path) -> tuple[fs.FileSystem, str]:
    """The file system and absolute path of a local path or a URI."""
    if "://" not in str(location):
        return fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
    try:
        return fs.FileSystem.from_uri(str(location))
    except (pa.ArrowException, OSError) as error:
        raise SetupError(f"Cannot open {display(location)}: {str(error).replace(str(location), 'it')}") from None


def display(location: str | Path) -> str:
    """A location without the credentials and options that a URI can carry."""
    scheme, separator, rest = str(location).partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if separator else str(location)


class Store:
    def __init__(self, filesystem: fs.FileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root.rstrip("/")

    def path(self, name: str) -> str:
        return f"{self.root}/{name}".rstrip("/")

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound)

    def list(self, folder: str) -> list[fs.FileInfo]:
        """What the folder holds, by name, without files that are still being written."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path(folder), allow_not_found=True))
        return sorted((info for info in found if not info.base_name.startswith(".")), key=lambda info: info.base_name)

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, data: bytes | pa.Buffer, durable: bool = False) -> None:
        """The file appears whole or not at all: an object store does that itself, a disk by a rename.

        A `durable` one has reached the disk on return, as it must before the files that it replaces are deleted.
        """
        path = self.path(name)
        if not isinstance(self.filesystem, fs.LocalFileSystem):
            with self.filesystem.open_output_stream(path, compression=None) as stream:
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
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(name))
