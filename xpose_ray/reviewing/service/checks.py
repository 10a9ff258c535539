"""One thread checks the waiting posts in batches, since a workspace has one writer."""

import logging
from collections import ChainMap, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from xpose_ray.common.progress import OnProgress
from xpose_ray.errors import BusyError, XposeError
from xpose_ray.sources.image_store import Downloads
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.units import Row

POSTS_PER_BATCH = 32
UNEXPECTED = "The check failed unexpectedly. The server's log has the details."


class Checker(Protocol):
    def read_rows(self, rows: Sequence[Row]) -> list[Post]: ...
    def read_file(self, file: Path) -> list[Post]: ...
    def outdated_posts(self) -> list[Post]: ...
    def missing(self, post_ids: Sequence[str]) -> set[str]: ...
    def require_setup(self) -> None: ...
    async def download(self, posts: Sequence[Post], folder: Path) -> tuple[list[Post], Downloads]: ...
    def check(self, posts: Sequence[Post], downloads: Downloads, on_progress: OnProgress) -> list[Row]: ...


@dataclass(eq=False)
class Turn:
    """Some of a job's posts, which need nothing more from their client or its image hosts."""

    posts: Sequence[Post]
    downloads: Downloads
    on_step: Callable[[str], None]
    results: Future[list[Row]] = field(default_factory=Future)


class Checks:
    def __init__(self, checker: Checker, writer: ThreadPoolExecutor, on_checked: Callable[[int], None]) -> None:
        """`writer` has the one thread. `on_checked` is told after each batch how many posts got a result."""
        self.checker, self._writer, self._on_checked = checker, writer, on_checked
        self._queue: deque[Turn] = deque()
        self._last_failure: str | None = None

    def problem(self) -> str | None:
        """Why checks cannot run. What only a check can show stands until the next one succeeds."""
        return self._setup_problem() or self._last_failure

    def submit(self, turn: Turn) -> Future[list[Row]]:
        # A running future cannot be cancelled by a client that goes away.
        turn.results.set_running_or_notify_cancel()
        self._queue.append(turn)
        self._writer.submit(self._work)
        return turn.results

    def _work(self) -> None:
        """It is called once for each turn, and an earlier batch may have taken that."""
        if batch := self._next_batch():
            self._check(batch)

    def _next_batch(self) -> list[Turn]:
        batch: list[Turn] = []
        by_id: dict[str, Post] = {}
        for turn in self._queue.copy():
            # Two clients may give one id to different posts, and one import cannot take both.
            clashes = any(post.post_id and by_id.get(post.post_id, post) != post for post in turn.posts)
            if not clashes and sum(len(own.posts) for own in (*batch, turn)) <= POSTS_PER_BATCH:
                batch.append(turn)
                by_id |= {post.post_id: post for post in turn.posts}
                self._queue.remove(turn)
        return batch

    def _check(self, batch: Sequence[Turn]) -> None:
        def on_progress(step: str, done: int, total: int) -> None:
            for turn in batch:
                turn.on_step(step)

        posts = [post for turn in batch for post in turn.posts]
        downloads = ChainMap(*(dict(turn.downloads) for turn in batch))
        checked: list[Row] = []
        try:
            checked = self.checker.check(posts, downloads, on_progress)
        except BaseException as error:  # noqa: BLE001 - a library's panic is no Exception, and its clients must be told
            self._fail(batch, error)
            return
        finally:
            self._on_checked(len(checked))
        self._last_failure, results = None, iter(checked)
        for turn in batch:
            turn.results.set_result([next(results) for _ in turn.posts])

    def _fail(self, batch: Sequence[Turn], error: BaseException) -> None:
        if not isinstance(error, XposeError):
            logging.getLogger(__name__).error("A batch of posts could not be checked.", exc_info=error)
            if len(batch) > 1:
                for turn in batch:
                    self._check([turn])
                return
        told = error.with_traceback(None) if isinstance(error, XposeError) else RuntimeError(UNEXPECTED)
        # What the set-up explains is over as soon as that is mended.
        if not (isinstance(error, BusyError) or self._setup_problem()):
            self._last_failure = str(told)
        for turn in batch:
            turn.results.set_exception(told)

    def _setup_problem(self) -> str | None:
        try:
            self.checker.require_setup()
        except Exception as error:  # noqa: BLE001 - whatever it is would also stop a check
            return str(error)
        return None
