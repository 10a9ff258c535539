"""All that the pages are made from: a snapshot that follows the workspace, the reviews, and the pages' texts."""

import time

from xpose_ray.reviewing.page_texts import PageTexts
from xpose_ray.reviewing.reviews import Reviews
from xpose_ray.reviewing.snapshot import Snapshot, fingerprint, require_verdicts_of
from xpose_ray.workspace import Workspace

# A running build changes the workspace all the time, and should keep most of the machine.
REST_PER_SECOND_OF_WORK = 4


class Desk:
    def __init__(self, workspace: Workspace, model: str | None = None) -> None:
        """Without a `model`, or with `latest`, each post has its newest verdict."""
        self.workspace = workspace
        self._model = None if model == "latest" else model
        if self._model:
            require_verdicts_of(workspace, self._model)
        self.reviews = Reviews(workspace)
        self.page_texts = PageTexts(workspace)
        self.snapshot = Snapshot(workspace, self._model)
        self._rest_until = 0.0

    def catch_up(self) -> None:
        self.reviews.catch_up()
        started = time.monotonic()
        if started < self._rest_until or fingerprint(self.workspace) == self.snapshot.fingerprint:
            return
        try:
            self.snapshot = Snapshot(self.workspace, self._model, self.snapshot)
            self.page_texts.catch_up()
        finally:
            self._rest_until = time.monotonic() + REST_PER_SECOND_OF_WORK * (time.monotonic() - started)
