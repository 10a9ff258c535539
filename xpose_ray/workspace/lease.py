"""One writer at a time, on a file system that has no locks.

A writer announces itself in a file of its own and then looks for others. Of two that race, at least one sees the
other and steps back. One that could not renew in time, as in an outage, looks again before it changes anything.
"""

import json
import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import psutil
from pyarrow import fs
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random

from xpose_ray.errors import BusyError, SetupError
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.store import Store, write_whole

RENEW_EVERY_S = 10
EXPIRES_AFTER_S = 60
# Well before another writer would take it for expired, since two machines' clocks differ.
IN_DOUBT_AFTER_S = 30
WAIT_FOR_A_REVIEW_S = 10

logger = logging.getLogger(__name__)

# Those that this process could not delete. A notebook lives on, and must not be kept out by them.
_abandoned: set[str] = set()


@contextmanager
def hold_lease(store: Store, wait_s: float = 0) -> Iterator[None]:
    """Raises BusyError if another writer still has it after `wait_s`."""
    lease, released = _Lease(store), threading.Event()

    def keep_renewing() -> None:
        while not released.wait(RENEW_EVERY_S):
            try:
                lease.renew()
            except OSError as error:
                logger.warning("Could not renew the workspace's lease: %s", error)
            except SetupError:
                return  # It is lost, which the next write finds too.

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    with ExitStack() as cleanup:
        cleanup.callback(lease.release)
        busy = retry_if_exception_type(BusyError)
        Retrying(retry=busy, wait=wait_random(0.005, 0.2), stop=stop_after_delay(wait_s), reraise=True)(lease.acquire)
        renewer.start()
        store.before_change = lease.confirm
        try:
            yield
        finally:
            store.before_change = None
            released.set()
            renewer.join()


def hold_reviews_lease(store: Store) -> AbstractContextManager[None]:
    """Reviews have a lease of their own, since a build holds the workspace's for hours."""
    return hold_lease(Store(store.filesystem, store.path("leases/reviews")), WAIT_FOR_A_REVIEW_S)


@waits_for_store
def writer(store: Store) -> dict[str, Any] | None:
    """The `host` and `pid` of the process that holds the lease now."""
    alive = (holder for path, holder in _leases(store).items() if _is_alive(path, holder))
    return next(({name: holder[name] for name in ("host", "pid")} for holder in alive), None)


class _Lease:
    """It goes to the file system itself: `Store` would wait out an outage, and then write a stale time."""

    def __init__(self, store: Store) -> None:
        self._store, self._filesystem = store, store.filesystem
        self._path = store.path(f"leases/{uuid.uuid4().hex}.json")
        process = psutil.Process()
        self._holder = {"host": socket.gethostname(), "pid": process.pid, "process_started": process.create_time()}
        # By the wall clock, which also runs while a laptop sleeps.
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._rival: dict[str, Any] = {}

    def acquire(self) -> None:
        """Another machine's writer may have been killed, which shows only in its lease going unrenewed."""
        unchanged = None
        for _ in range(EXPIRES_AFTER_S):
            try:
                return waits_for_store(self.renew)()
            except BusyError:
                if self._rival["host"] == socket.gethostname() or unchanged not in (None, self._rival):
                    raise
                if not unchanged:
                    logger.warning("Waiting up to %d s for %s to let go.", EXPIRES_AFTER_S, self._rival["host"])
                unchanged = self._rival
                time.sleep(1)
        return waits_for_store(self.renew)()

    def confirm(self) -> None:
        """Raises SetupError if another writer has come in."""
        if self._in_doubt():
            self.renew()

    def renew(self) -> None:
        with self._renewing:
            now, in_doubt = time.time(), self._in_doubt()
            if in_doubt and self._renewed and not self._filesystem.get_file_info(self._path).is_file:
                raise SetupError(
                    f"This run was out of touch with the workspace for {now - self._renewed:.0f} s, and another took "
                    "it over. Finished work is kept; run the command again once that one has ended."
                )
            write_whole(self._filesystem, self._path, json.dumps({**self._holder, "renewed": now}).encode())
            if self._in_doubt():
                self._refuse_if_held()
            self._renewed = now

    def release(self) -> None:
        try:
            self._delete(self._path)
        except OSError as error:
            _abandoned.add(self._path)
            logger.warning("Could not give up the workspace's lease, which will expire: %s", error)

    def _in_doubt(self) -> bool:
        return time.time() - self._renewed > IN_DOUBT_AFTER_S

    def _refuse_if_held(self) -> None:
        for path, holder in _leases(self._store, self._path).items():
            if _is_alive(path, holder):
                self._delete(self._path)
                self._rival = holder
                raise BusyError(
                    f"Process {holder['pid']} on {holder['host']} is writing to this workspace. Wait, or end it."
                )
            self._delete(path)

    def _delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.delete_file(path)


def _leases(store: Store, own: str = "") -> dict[str, dict[str, Any]]:
    """What each says, by its path, apart from one's `own`. It does not wait for a store that is away."""
    leases = {}
    for info in store.filesystem.get_file_info(fs.FileSelector(store.path("leases"), allow_not_found=True)):
        if info.extension == "json" and (path := store.path(name := f"leases/{info.base_name}")) != own:
            with suppress(FileNotFoundError), store.open(name) as stream:
                leases[path] = json.loads(stream.read())
    return leases


def _is_alive(path: str, holder: dict[str, Any]) -> bool:
    is_fresh = path not in _abandoned and bool(time.time() - holder["renewed"] < EXPIRES_AFTER_S)
    if not is_fresh or holder["host"] != socket.gethostname():
        return is_fresh
    try:
        process = psutil.Process(holder["pid"])
        same_process = abs(process.create_time() - holder["process_started"]) < 2
        return bool(same_process and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
