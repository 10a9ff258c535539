"""All that the pages are made from: a snapshot that follows the workspace, the reviews, and the pages' texts."""

import copy
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from xpose_ray.removal.erasing import RemovalReport, remove
from xpose_ray.reviewing.reviews import Reviews
from xpose_ray.reviewing.snapshot import Snapshot, fingerprint, require_verdicts_of
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

# A running build changes the workspace all the time, and should keep most of the machine.
REST_PER_SECOND_OF_WORK = 4
# Long enough for an import of a few pages. A client should not be kept waiting for a build.
WAIT_FOR_WRITER_S = 3


class ReviewState:
    def __init__(self, workspace: Workspace, model: str | None = None, checks_posts: bool = False) -> None:
        """Without a `model`, or with `latest`, each post has its newest verdict."""
        self.workspace, self.checks_posts = workspace, checks_posts
        self._model = None if model == "latest" else model
        if self._model:
            require_verdicts_of(workspace, self._model)
        self.reviews = Reviews(workspace)
        self.snapshot = Snapshot(workspace, self._model)
        self._rest_until, self._is_outdated, self._taking = 0.0, False, threading.Lock()
        self.writer = ThreadPoolExecutor(1)
        """This server's checks and removals take turns in it."""

    def page_texts(self, pages: Sequence[Row]) -> list[str | None]:
        """Of just those copies that the snapshot has, or None for one that has since been removed."""
        rows = self.workspace.stored("pages", "page_id", [page["page_id"] for page in pages], with_text=True)
        texts = {(row["commit_id"], row["position"]): row["text"] for row in rows}
        return [texts.get((page["commit_id"], page["position"])) for page in pages]

    def remove(self, kind: str, names: Sequence[str], dry_run: bool) -> RemovalReport:
        workspace = self.workspace.reopened()
        workspace.store, workspace.wait_s = copy.copy(workspace.store), WAIT_FOR_WRITER_S
        report = self.writer.submit(remove, workspace, kind, names, dry_run).result()
        if not dry_run:
            self.reviews.catch_up()
            self._take_snapshot()
        return report

    def mark_outdated(self) -> None:
        self._is_outdated = True

    def current(self) -> Snapshot:
        """Other writers' changes may show late, but a post that this server has checked shows at once."""
        if self._is_outdated or (self.checks_posts and self._taking.locked()):
            self._take_snapshot()
        return self.snapshot

    def catch_up(self) -> None:
        self.reviews.catch_up()
        # After the server's own checks, a snapshot waits until someone looks, so as not to slow the next ones.
        if time.monotonic() >= self._rest_until and not self._is_outdated:
            self._take_snapshot()

    def _take_snapshot(self) -> None:
        with self._taking:
            started, self._is_outdated = time.monotonic(), False
            if fingerprint(self.workspace) == self.snapshot.fingerprint:
                return
            try:
                self.snapshot = Snapshot(self.workspace, self._model, self.snapshot)
            finally:
                self._rest_until = time.monotonic() + REST_PER_SECOND_OF_WORK * (time.monotonic() - started)
