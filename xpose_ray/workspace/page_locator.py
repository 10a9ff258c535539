"""Finds single pages in the workspace's parts. Their texts are most of its size, so nothing else copies them."""

import threading
from collections.abc import Callable, Iterable

import pyarrow.compute as pc

from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.parts import Address, open_part
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.units import Row


class PageLocator:
    """A commit's rows lie together and in order, in its own part or a merged one, so its first row locates them all."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._indexed: set[str] = set()
        self._commits: dict[str, tuple[str, int, int]] = {}

    @waits_for_store
    def locate(self, pages: Iterable[Row], part_names: Callable[[], Iterable[str]]) -> list[Address]:
        """Where the rows with these `commit_id` and `position` lie, until parts are next merged."""
        with self._lock:
            for name in part_names():
                if name not in self._indexed:
                    with open_part(self._store.filesystem, self._store.path(f"pages/{name}")) as file:
                        rows = file.read(["commit_id", "position"])
                        group_size = file.metadata.row_group(0).num_rows
                    for first in pc.indices_nonzero(pc.equal(rows["position"], 0)).to_pylist():
                        self._commits[rows["commit_id"][first].as_py()] = name, first, group_size
                    self._indexed.add(name)
            places = [(*self._commits[page["commit_id"]], page["position"]) for page in pages]
        return [Address(part, *divmod(first + position, size)) for part, first, size, position in places]
