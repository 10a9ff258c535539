"""Reads single pages from the workspace's parts. Their texts are most of its size, so no snapshot copies them."""

import threading
from collections.abc import Sequence

import pyarrow.compute as pc

from xpose_ray.workspace import Workspace
from xpose_ray.workspace.parts import Address, list_parts, open_part
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import retry_if_compacted


class PageTexts:
    """A commit's rows lie together and in order, in its own part or a merged one, so its first row locates them all."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._indexed: set[str] = set()
        self._commits: dict[str, tuple[str, int, int]] = {}
        self.catch_up()

    @retry_if_compacted
    def read(self, pages: Sequence[Row]) -> list[str]:
        """The texts of the rows with these `commit_id` and `position`."""
        if any(page["commit_id"] not in self._commits for page in pages):
            self.catch_up()
        try:
            return self._workspace.page_texts(list(map(self._address, pages)))
        except FileNotFoundError:
            self.catch_up()
            raise

    @retry_if_compacted
    def catch_up(self) -> None:
        store = self._workspace.store
        with self._lock:
            for part in list_parts(store, "pages"):
                if part.base_name not in self._indexed:
                    with open_part(store.filesystem, part.path) as file:
                        rows = file.read(["commit_id", "position"])
                        group_size = file.metadata.row_group(0).num_rows
                    for first in pc.indices_nonzero(pc.equal(rows["position"], 0)).to_pylist():
                        self._commits[rows["commit_id"][first].as_py()] = part.base_name, first, group_size
                    self._indexed.add(part.base_name)

    def _address(self, page: Row) -> Address:
        part, first, group_size = self._commits[page["commit_id"]]
        return Address(part, *divmod(first + page["position"], group_size))
