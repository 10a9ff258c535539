"""One writer at a time, on a file system that has no locks.

A writer announces itself in a file of its own and then looks for others. Of two that race, at least one sees the
other and steps back.
"""

import json
import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from xpose_ray.errors import SetupError
from xpose_ray.workspace.store import Store

RENEW_EVERY_S = 10
EXPIRES_AFTER_S = 60

logger = logging.getLogger(__name__)


@contextmanager
def hold_lease(store: Store) -> Iterator[None]:
    name = f"leases/{uuid.uuid4().hex}.json"
    process = psutil.Process()
    holder = {"host": socket.gethostname(), "pid": process.pid, "process_started": process.create_time()}
    released = threading.Event()

    def announce() -> None:
        store.write(name, json.dumps({**holder, "renewed": time.time()}).encode())

    def keep_renewing() -> None:
        while not released.wait(RENEW_EVERY_S):
            try:
                announce()
            except OSError as error:
                logger.warning("Could not renew the workspace's lease: %s", error)

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    announce()
    renewer.start()
    try:
        _refuse_if_held(store, own=name)
        yield
    finally:
        released.set()
        renewer.join()
        store.delete(name)


def _refuse_if_held(store: Store, own: str) -> None:
    for name in {f"leases/{info.base_name}" for info in store.list("leases")} - {own}:
        try:
            holder = json.loads(store.read(name))
        except FileNotFoundError:
            continue
        if _is_alive(holder):
            raise SetupError(
                f"Process {holder['pid']} on {holder['host']} is writing to this workspace. Wait for it, or end it; "
                f"a killed run on another machine lets go after {EXPIRES_AFTER_S} s."
            )
        store.delete(name)


def _is_alive(holder: dict[str, Any]) -> bool:
    if holder["host"] != socket.gethostname():
        return bool(time.time() - holder["renewed"] < EXPIRES_AFTER_S)
    try:
        process = psutil.Process(holder["pid"])
        same_process = abs(process.create_time() - holder["process_started"]) < 2
        return bool(same_process and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
