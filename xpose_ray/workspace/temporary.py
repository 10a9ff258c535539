"""Temporary folders, which a later run clears if their process was killed."""

import os
import shutil
import stat
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

PREFIX = ".xpose-temporary-"


class TemporaryFolder:
    """Lasts until it is closed or collected. Its process holds a lock on it, which the system frees after a kill."""

    def __init__(self, purpose: str, parent: Path | None = None) -> None:
        parent = parent or Path(tempfile.gettempdir())
        _clear_abandoned(parent)
        root = Path(tempfile.mkdtemp(prefix=f"{PREFIX}{purpose}-", dir=parent))
        lock = _lock_of(root)
        lock.acquire()
        self.close = weakref.finalize(self, _release, root, lock, os.getpid())
        # Other runs pass over a folder until it has this, so it is made only once the lock is held.
        self.path = root / "files"
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock_of(root: Path) -> BaseFileLock:
    return FileLock(root / "lock", timeout=0, thread_local=False)


def _release(root: Path, lock: BaseFileLock, owner_pid: int) -> None:
    # A forked child inherits this finalizer, but not the folder.
    if os.getpid() == owner_pid:
        shutil.rmtree(root / "files", ignore_errors=True)
        lock.release()
        shutil.rmtree(root, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    for root in parent.glob(f"{PREFIX}*"):
        # A held lock raises an OSError, as does a folder that another run has just cleared.
        with suppress(OSError):
            if _is_own_folder(root) and (root / "files").is_dir():
                lock = _lock_of(root)
                lock.acquire()
                _release(root, lock, os.getpid())


def _is_own_folder(root: Path) -> bool:
    """Windows has no user ids, and gives each user a temporary folder instead."""
    status = root.lstat()
    return stat.S_ISDIR(status.st_mode) and (os.name == "nt" or status.st_uid == os.getuid())
