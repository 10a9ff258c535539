"""Each request's work, from its arrival to its results. A job waits for its own images and for nobody else's."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import BusyError, XposeError
from xpose_ray.reviewing.service.checks import UNEXPECTED, Checks, Submission, Upload
from xpose_ray.reviewing.service.messages import MAX_POSTS, too_large
from xpose_ray.reviewing.service.room import Room
from xpose_ray.reviewing.wording import TITLES
from xpose_ray.sources.importer import ImportReport
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

# A large job gives this many to a batch and then goes to the back, so that it keeps no small one waiting for long.
POSTS_PER_SUBMISSION = 16
# A job that has begun outlasts another writer for this many tries, each of which waits a few seconds.
MAX_TRIES = 100
# The oldest finished jobs are forgotten once they hold more posts than this. Their results stay in the workspace.
MAX_KEPT_POSTS = 10_000
# However few rows it has, a file can be large.
POSTS_PER_UPLOAD = 400


@dataclass(eq=False)
class Job:
    title: str
    upload: Upload | None = None
    adds: str | None = None
    """`pages` or `fact-checks`, for a job that adds those and ends with a `report`."""
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    total: int = 0
    results: list[Row] = field(default_factory=list)
    removed: set[str] = field(default_factory=set)
    report: ImportReport | None = None
    step: str | None = None
    units: tuple[int, int] = (0, 0)
    """How many of the step's are done, and how many it has."""
    error: Exception | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def status(self) -> str:
        if self.ended.is_set():
            return "failed" if self.error else "done"
        return "running" if self.step or self.results else "waiting"

    @property
    def failure(self) -> str | None:
        return (str(self.error) if isinstance(self.error, XposeError) else UNEXPECTED) if self.error else None

    def on_progress(self, step: str, done: int, total: int) -> None:
        self.step, self.units = TITLES.get(step, step.capitalize()), (done, total)


class Jobs:
    """Only the server's event loop starts them. Any thread may look at them."""

    def __init__(self, checks: Checks, room: Room) -> None:
        self.checks, self.checker, self.room = checks, checks.checker, room
        self._running: set[asyncio.Task[None]] = set()
        self._kept: dict[str, Job] = {}

    def check(self, job: Job, posts: Sequence[Post], size: int = 0, keep: bool = True) -> Job:
        """`size` is the bytes that they arrived as. Only a job that is kept can be found again."""
        if len(posts) > MAX_POSTS:
            raise too_large()
        job.total = len(posts)
        return self._start(job, lambda: self._check(job, posts), size, keep)

    async def check_outdated(self) -> Job:
        posts = await asyncio.to_thread(self.checker.outdated_posts)
        return self.check(Job("Bringing posts up to date"), posts[:MAX_POSTS])

    def add(self, job: Job, add: Callable[[], ImportReport], size: int) -> Job:
        def write() -> None:
            job.step = "Reading"
            job.report = add()

        async def work() -> None:
            await asyncio.wrap_future(self.checks.change(write))

        return self._start(job, work, size, keep=True)

    def cancel_all(self) -> None:
        for task in self._running:
            task.cancel()

    def kept(self) -> list[Job]:
        """The oldest first."""
        return list(self._kept.values())

    def find(self, job_id: str) -> Job:
        if not (job := self._kept.get(job_id)):
            raise web.HTTPNotFound(text="There is no such job. Jobs do not outlast the server, but checked posts do.")
        return job

    def remaining(self, job: Job) -> dict[int, Row]:
        """The results by their place in the job. A post that has since been removed must not be given out."""
        results = list(job.results)
        job.removed |= self.checker.missing([post["post_id"] for post in results])
        return {place: post for place, post in enumerate(results) if post["post_id"] not in job.removed}

    def standing(self, job: Job) -> dict[int, Row]:
        """The remaining results as the workspace has them now, and so without the quotes of removed pages."""
        remaining = self.remaining(job)
        return dict(zip(remaining, self.checker.as_they_stand(list(remaining.values())), strict=True))

    def _start(self, job: Job, work: Callable[[], Coroutine[None, None, None]], size: int, keep: bool) -> Job:
        async def run() -> None:
            with held:
                try:
                    await work()
                except Exception as error:
                    job.error = error
                    if job.total == 1 and not job.upload:
                        # The title has the post's words, and with no result it is not known when that is removed.
                        job.title = "A post that could not be checked"
                    if not isinstance(error, XposeError):
                        logging.getLogger(__name__).exception("A job failed.")
            job.step = None
            job.ended.set()

        held = ExitStack()
        held.enter_context(self.room.taken(size, job.total))
        self._running.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._running.discard)
        if keep:
            self._kept[job.id] = job
            self._forget_old_jobs()
        return job

    async def _check(self, job: Job, posts: Sequence[Post]) -> None:
        # Tables count from 1 again and again, so a new post may be about to take the id of a removed one.
        post_ids = {post.post_id for post in posts}
        for earlier in self.kept():
            if any(post["post_id"] in post_ids for post in earlier.results):
                await asyncio.to_thread(self.remaining, earlier)
        for some in in_groups(posts, POSTS_PER_SUBMISSION):
            job.results += await self._submit(job, some)
            job.step = None

    async def _submit(self, job: Job, posts: Sequence[Post]) -> list[Row]:
        async def check() -> list[Row]:
            return await asyncio.wrap_future(self.checks.submit(Submission(posts, downloads, job.on_progress)))

        tries = stop_after_attempt(MAX_TRIES if job.results else 1)
        with TemporaryFolder("images") as folder:
            posts, downloads = await self.checker.download(posts, folder)
            return await AsyncRetrying(retry=retry_if_exception_type(BusyError), stop=tries, reraise=True)(check)

    def _forget_old_jobs(self) -> None:
        sizes = {job: max(job.total, POSTS_PER_UPLOAD if job.upload else 1) for job in self.kept()}
        excess = sum(sizes.values()) - MAX_KEPT_POSTS
        for job, size in sizes.items():
            if excess > 0 and job.ended.is_set():
                excess -= size
                del self._kept[job.id]
