"""A file for each replica of a stand-in model, made as the replica loads, with a line for each request it serves."""

import os
from pathlib import Path
from typing import NamedTuple


class Served(NamedTuple):
    served_at: float
    replied_at: float
    """When the call that held this request, and perhaps many others, returned."""


class ReplicaLog:
    def __init__(self, folder: str) -> None:
        self._file = Path(folder, str(os.getpid())).open("ab", buffering=0)  # noqa: SIM115  It ends with the process.

    def add(self, request: str, served_at: float, replied_at: float) -> None:
        self._file.write(f"{request} {served_at} {replied_at}\n".encode())


def replica_pids(folder: Path) -> set[int]:
    """The processes that have loaded the model so far."""
    return {int(file.name) for file in folder.iterdir()}


def served_requests(folder: Path) -> list[Served]:
    """In the order of time. A request that was served again counts only the first time."""
    first: dict[str, Served] = {}
    for file in folder.iterdir():
        # What follows the last line break is still being written.
        for request, *times in map(str.split, file.read_text().split("\n")[:-1]):
            served = Served(*map(float, times))
            first[request] = min(served, first.get(request, served))
    return sorted(first.values())
