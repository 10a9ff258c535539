"""Each post's standing, kept up with the `reviews` table by reading only the parts that are new."""

import threading
import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.common.plain_text import printable
from xpose_ray.errors import SetupError
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.lease import hold_reviews_lease
from xpose_ray.workspace.parts import list_parts, retry_if_compacted, write_part
from xpose_ray.workspace.schemas import CORE_TABLES
from xpose_ray.workspace.units import Row

# A note goes into the spreadsheet that `xpose check` writes, where a cell holds 32,767 characters.
MAX_NOTE_CHARS = 30_000
MAX_NAME_CHARS = 80

_SCHEMA = CORE_TABLES["reviews"].schema
DECISION = ("verdict", "note", "reviewer", "model", "model_verdict")
NOT_REVIEWED: Row = {**dict.fromkeys(_SCHEMA.names), "commit_id": ""}


class ReviewConflictError(Exception):
    """The post's review is no longer the one that the reviewer saw."""

    def __init__(self, standing: Row) -> None:
        super().__init__(standing)
        self.standing = standing


class Reviews:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.RLock()
        self._read: set[str] = set()
        self._latest: dict[tuple[str, str], Row] = {}
        self.table = _SCHEMA.empty_table()
        """The standings, for a query to join by `post_id` and `content_id`."""
        self.catch_up()

    def standing(self, post: Row) -> Row:
        return self._latest.get((post["post_id"], post["content_id"]), NOT_REVIEWED)

    def save(self, post: Row, changes: Row, shown: Row, version: str = "", save_id: str | None = None) -> Row:
        """`changes` has the `verdict`, the `note` or both, and may name the `reviewer`. Returns the new standing.

        `shown` has the `model` and `verdict` that the reviewer saw, and `version` is the `commit_id` of the review
        that they saw. Raises ReviewConflictError if there is a later one. A save whose reply was lost can be sent
        again under the same `save_id`.
        """
        with self._lock, hold_reviews_lease(self._workspace.store):
            if not self._workspace.stored("posts", "post_id", [post["post_id"]]):
                raise SetupError("The post has been removed.")
            self.catch_up()
            before = self.standing(post)
            if save_id and save_id == before["key"]:
                return before
            if version != before["commit_id"]:
                raise ReviewConflictError(before)
            row = {name: before[name] for name in DECISION} | changes | {"reviewer": before["reviewer"]}
            # A note must not make a verdict someone else's, or turn an agreement into an overruling of a later one.
            if "verdict" in changes or before["verdict"] is None:
                name = (row["verdict"] or row["note"]) and printable(changes.get("reviewer") or "").strip()
                row |= {"model": shown["model"], "model_verdict": shown["verdict"]}
                row["reviewer"] = name[:MAX_NAME_CHARS] if name else None
            self._append(row | {"post_id": post["post_id"], "content_id": post["content_id"], "key": save_id}, version)
            self.catch_up()
            return self.standing(post)

    def _append(self, row: Row, replaced: str) -> None:
        now, unique = datetime.now(UTC), uuid.uuid4().hex[:8]
        name = f"review-{now:%Y%m%d%H%M%S%f}-{unique}"
        # The greatest id counts, and the replaced review may come from a machine whose clock is ahead.
        commit_id = max(name, f"{replaced}-{unique}")
        row = row | {"reviewed_at": now, "run_id": "review", "commit_id": commit_id, "position": 0}
        write_part(self._workspace.store, "reviews", name, pa.Table.from_pylist([row], _SCHEMA))

    @retry_if_compacted
    def catch_up(self) -> None:
        """Also brings in what other reviewers' servers have written."""
        store = self._workspace.store
        with self._lock:
            paths = {store.path(str(part)) for part in list_parts(store, "reviews")}
            if paths == self._read:
                return
            # A part that has gone may have had reviews that were erased.
            latest, new = (self._latest, paths - self._read) if self._read <= paths else ({}, paths)
            for row in pq.read_table([*new], schema=_SCHEMA, filesystem=store.filesystem).to_pylist() if new else ():
                identity = row["post_id"], row["content_id"]
                if row["commit_id"] >= latest.get(identity, row)["commit_id"]:
                    latest[identity] = row
            self._latest, self._read = latest, paths
            self.table = pa.Table.from_pylist(list(self._latest.values()), _SCHEMA)
