"""The posts that wait to be checked. One thread takes them in batches, since a workspace has one writer."""

import logging
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from xpose_ray.common.progress import OnProgress
from xpose_ray.errors import BusyError, XposeError
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.units import Row

POSTS_PER_BATCH = 32
# A large job gives this many to a batch and then goes to the back, so that it keeps no small one waiting for long.
POSTS_PER_TURN = 16
# A job that has begun outlasts another writer for this many tries, each of which waits a few seconds.
MAX_TURNS_LOST = 100
MAX_WAITING_POSTS = 5000
MAX_WAITING_BYTES = 512 * 2**20
# The oldest finished jobs are forgotten once they hold more posts than this. Their results stay in the workspace.
MAX_KEPT_POSTS = 10_000


class Checker(Protocol):
    def read_rows(self, rows: Sequence[Row]) -> list[Post]: ...
    def read_file(self, file: Path) -> list[Post]: ...
    def check(self, posts: Sequence[Post], on_progress: OnProgress) -> list[Row]: ...


class QueueFullError(Exception):
    pass


@dataclass(eq=False)
class Job:
    waiting: list[Post]
    total: int
    size: int
    """The bytes that it arrived as."""
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    results: list[Row] = field(default_factory=list)
    step: str | None = None
    turns_lost: int = 0
    ended: Future[None] = field(default_factory=Future)


class Checks:
    def __init__(self, checker: Checker, on_checked: Callable[[], None]) -> None:
        self.checker, self._on_checked = checker, on_checked
        self._changed = threading.Condition()
        self._queue: deque[Job] = deque()
        self._unfinished: set[Job] = set()
        self._kept: OrderedDict[str, Job] = OrderedDict()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def waiting_posts(self) -> int:
        with self._changed:
            return sum(job.total - len(job.results) for job in self._unfinished)

    def require_room(self, posts: int, size: int) -> None:
        with self._changed:
            held = sum(job.size for job in self._unfinished)
            if self.waiting_posts + posts > MAX_WAITING_POSTS or held + size > MAX_WAITING_BYTES:
                raise QueueFullError

    def submit(self, posts: list[Post], size: int, keep: bool) -> Job:
        """Only a job that is kept can be found again."""
        with self._changed:
            self.require_room(len(posts), size)
            job = Job(posts, len(posts), size)
            # A running future cannot be cancelled by a client that goes away.
            job.ended.set_running_or_notify_cancel()
            self._queue.append(job)
            self._unfinished.add(job)
            if keep:
                self._kept[job.id] = job
                self._forget_old_jobs()
            self._changed.notify()
        return job

    def find(self, job_id: str) -> Job | None:
        return self._kept.get(job_id)

    def _forget_old_jobs(self) -> None:
        excess = sum(job.total for job in self._kept.values()) - MAX_KEPT_POSTS
        for job in [job for job in self._kept.values() if job.ended.done()]:
            if excess > 0:
                excess -= self._kept.pop(job.id).total

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                batch = self._next_batch()
            self._check(batch)

    def _next_batch(self) -> dict[Job, list[Post]]:
        batch: dict[Job, list[Post]] = {}
        by_id: dict[str, Post] = {}
        for job in list(self._queue):
            turn = job.waiting[:POSTS_PER_TURN]
            # Two clients may give one id to different posts, and one import cannot take both.
            clashes = any(post.post_id and by_id.get(post.post_id, post) != post for post in turn)
            if not clashes and sum(map(len, batch.values())) + len(turn) <= POSTS_PER_BATCH:
                batch[job], job.waiting = turn, job.waiting[POSTS_PER_TURN:]
                by_id |= {post.post_id: post for post in turn}
                self._queue.remove(job)
        return batch

    def _check(self, batch: dict[Job, list[Post]]) -> None:
        def on_progress(step: str, done: int, total: int) -> None:
            for job in batch:
                job.step = step

        try:
            results = iter(self.checker.check([post for posts in batch.values() for post in posts], on_progress))
        except Exception as error:  # noqa: BLE001 - each job's client is told, and the server goes on
            self._fail(batch, error)
            return
        finally:
            self._on_checked()
        for job, posts in batch.items():
            job.results += [next(results) for _ in posts]
            if job.waiting:
                with self._changed:
                    self._queue.append(job)
            else:
                self._end(job)

    def _fail(self, batch: dict[Job, list[Post]], error: Exception) -> None:
        if not isinstance(error, XposeError):
            logging.getLogger(__name__).error("A batch of posts could not be checked.", exc_info=error)
        for job, posts in batch.items():
            if len(batch) > 1 and not isinstance(error, XposeError):
                self._check({job: posts})
            elif isinstance(error, BusyError) and job.results and job.turns_lost < MAX_TURNS_LOST:
                job.waiting, job.turns_lost = [*posts, *job.waiting], job.turns_lost + 1
                with self._changed:
                    self._queue.append(job)
            else:
                self._end(job, error.with_traceback(None))

    def _end(self, job: Job, error: BaseException | None = None) -> None:
        with self._changed:
            self._unfinished.remove(job)
        job.waiting, job.step = [], None
        job.ended.set_exception(error) if error else job.ended.set_result(None)
