"""One thread checks the waiting posts in batches, since a workspace has one writer."""

import logging
from collections import ChainMap, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

from xpose_ray.common.progress import OnProgress
from xpose_ray.errors import BusyError, XposeError
from xpose_ray.sources.image_store import Downloads
from xpose_ray.sources.importer import ImportReport
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.units import IMPORT_STAGE, Row

POSTS_PER_BATCH = 32
UNEXPECTED = "The check failed unexpectedly. The server's log has the details."

T = TypeVar("T")

# A file's name, as its client gave it, and its content.
SentFile = tuple[str, bytes]


@dataclass(frozen=True)
class Upload:
    """A table of posts, which is kept so that it can be given back."""

    name: str
    row_numbers: Sequence[int]
    notes: Sequence[str]
    write: Callable[[Path, Mapping[int, Row]], None]
    """Saves the table under that name, with the results for the posts at these places."""


class Checker(Protocol):
    """`reading` has any `imports` settings that the user chose for these files."""

    def read_rows(self, rows: Sequence[Row]) -> list[Post]: ...
    def read_file(self, table: SentFile, photos: Mapping[str, str], reading: Row) -> tuple[list[Post], Upload]: ...
    def correct(self, post_id: str, text: str, posted_at: datetime | None) -> Post: ...
    def add(self, kind: str, addresses: Sequence[str], files: Sequence[SentFile], reading: Row) -> ImportReport: ...
    def outdated_posts(self) -> list[Post]: ...
    def as_they_stand(self, checked: Sequence[Row]) -> list[Row]: ...
    def missing(self, post_ids: Sequence[str]) -> set[str]: ...
    def require_setup(self) -> None: ...
    async def download(self, posts: Sequence[Post], folder: Path) -> tuple[list[Post], Downloads]: ...
    def check(self, posts: Sequence[Post], downloads: Downloads, on_progress: OnProgress) -> list[Row]: ...


@dataclass(eq=False)
class Submission:
    """Some of a job's posts, which need nothing more from their client or its image hosts."""

    posts: Sequence[Post]
    downloads: Downloads
    on_progress: OnProgress
    results: Future[list[Row]] = field(default_factory=Future)


class Checks:
    def __init__(self, checker: Checker, writer: ThreadPoolExecutor, on_checked: Callable[[int], None]) -> None:
        """`writer` has the one thread. `on_checked` is told after each batch how many posts got a result."""
        self.checker, self._writer, self._on_checked = checker, writer, on_checked
        self._queue: deque[Submission] = deque()
        self._last_failure: str | None = None

    def problem(self) -> str | None:
        """Why checks cannot run. What only a check can show stands until the next one succeeds."""
        return self._setup_problem() or self._last_failure

    def submit(self, submission: Submission) -> Future[list[Row]]:
        # A running future cannot be cancelled by a client that goes away.
        submission.results.set_running_or_notify_cancel()
        self._queue.append(submission)
        self._writer.submit(self._work)
        return submission.results

    def change(self, write: Callable[[], T]) -> Future[T]:
        """Changes the workspace in some other way, between two batches."""
        future = self._writer.submit(write)
        future.add_done_callback(lambda _: self._on_checked(0))
        return future

    def _work(self) -> None:
        """It is called once for each submission, and an earlier batch may have taken that."""
        if batch := self._next_batch():
            self._check(batch)

    def _next_batch(self) -> list[Submission]:
        batch: list[Submission] = []
        by_id: dict[str, Post] = {}
        for submission in self._queue.copy():
            # Two clients may give one id to different posts, and one import cannot take both.
            clashes = any(post.post_id and by_id.get(post.post_id, post) != post for post in submission.posts)
            if not clashes and sum(len(own.posts) for own in (*batch, submission)) <= POSTS_PER_BATCH:
                batch.append(submission)
                by_id |= {post.post_id: post for post in submission.posts}
                self._queue.remove(submission)
        return batch

    def _check(self, batch: Sequence[Submission]) -> None:
        def on_progress(step: str, done: int, total: int) -> None:
            for submission in batch:
                submission.on_progress(step, done, total)

        posts = [post for submission in batch for post in submission.posts]
        downloads = ChainMap(*(dict(submission.downloads) for submission in batch))
        checked: list[Row] = []
        on_progress(IMPORT_STAGE, 0, len(posts))
        try:
            checked = self.checker.check(posts, downloads, on_progress)
        except BaseException as error:  # noqa: BLE001 - a library's panic is no Exception, and its clients must be told
            self._fail(batch, error)
            return
        finally:
            self._on_checked(len(checked))
        self._last_failure, results = None, iter(checked)
        for submission in batch:
            submission.results.set_result([next(results) for _ in submission.posts])

    def _fail(self, batch: Sequence[Submission], error: BaseException) -> None:
        if not isinstance(error, XposeError):
            logging.getLogger(__name__).error("A batch of posts could not be checked.", exc_info=error)
            if len(batch) > 1:
                for submission in batch:
                    self._check([submission])
                return
        told = error.with_traceback(None) if isinstance(error, XposeError) else RuntimeError(UNEXPECTED)
        # What the set-up explains is over as soon as that is mended.
        if not (isinstance(error, BusyError) or self._setup_problem()):
            self._last_failure = str(told)
        for submission in batch:
            submission.results.set_exception(told)

    def _setup_problem(self) -> str | None:
        try:
            self.checker.require_setup()
        except Exception as error:  # noqa: BLE001 - whatever it is would also stop a check
            return str(error)
        return None
