"""Each post's standing, kept up with the `reviews` table by reading only the parts that are new."""

import threading
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from xpose_ray.workspace import Workspace
from xpose_ray.workspace.parts import list_parts
from xpose_ray.workspace.schemas import SCHEMAS
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import retry_if_compacted, schema_of

NOT_REVIEWED: Row = {"verdict": None, "note": None, "reviewed_at": None}
_STANDINGS = schema_of("reviews", ["post_id", "content_id", "verdict", "note"])


class Reviews:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.RLock()
        self._read: set[str] = set()
        self._latest: dict[tuple[str, str], Row] = {}
        self.table = _STANDINGS.empty_table()
        """The standings, for a query to join by `post_id` and `content_id`."""
        self.catch_up()

    def standing(self, post: Row) -> Row:
        return self._latest.get((post["post_id"], post["content_id"]), NOT_REVIEWED)

    def save(self, post: Row, changes: Row, shown: Row) -> tuple[Row, Row]:
        """Changes the `verdict`, the `note` or both, beside the verdict `shown`. Returns both standings."""
        with self._lock:
            self.catch_up()
            before = self.standing(post)
            if any(before[name] != value for name, value in changes.items()):
                identity = {"post_id": post["post_id"], "content_id": post["content_id"]}
                kept = {"verdict": before["verdict"], "note": before["note"]}
                beside = {"model": shown["model"], "model_verdict": shown["verdict"]}
                row = {**identity, **kept, **changes, **beside, "reviewed_at": datetime.now(UTC)}
                self._workspace.append("review", "reviews", [row])
                self.catch_up()
            return before, self.standing(post)

    @retry_if_compacted
    def catch_up(self) -> None:
        """Also brings in what other reviewers' servers have written."""
        store = self._workspace.store
        with self._lock:
            new = [part.path for part in list_parts(store, "reviews") if part.path not in self._read]
            if not new:
                return
            for row in pq.read_table(new, schema=SCHEMAS["reviews"], filesystem=store.filesystem).to_pylist():
                identity = row["post_id"], row["content_id"]
                if row["commit_id"] >= self._latest.get(identity, row)["commit_id"]:
                    self._latest[identity] = row
            self._read.update(new)
            self.table = pa.Table.from_pylist(list(self._latest.values()), _STANDINGS)
