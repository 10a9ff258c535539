"""Each request's posts, from their arrival to their results. A job waits for its own images and for nobody else's."""

import asyncio
import logging
import secrets
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import BusyError, XposeError
from xpose_ray.reviewing.service.checks import Checks, Turn
from xpose_ray.reviewing.service.room import Room
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

# A large job gives this many to a batch and then goes to the back, so that it keeps no small one waiting for long.
POSTS_PER_TURN = 16
# A job that has begun outlasts another writer for this many tries, each of which waits a few seconds.
MAX_TRIES = 100
# The oldest finished jobs are forgotten once they hold more posts than this. Their results stay in the workspace.
MAX_KEPT_POSTS = 10_000


@dataclass(eq=False)
class Job:
    total: int
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    results: list[Row] = field(default_factory=list)
    step: str | None = None
    error: Exception | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Jobs:
    """Only the server's event loop calls it."""

    def __init__(self, checks: Checks, room: Room) -> None:
        self.checks, self._room = checks, room
        self._running: set[asyncio.Task[None]] = set()
        self._kept: OrderedDict[str, Job] = OrderedDict()

    def start(self, posts: Sequence[Post], size: int, keep: bool) -> Job:
        """`size` is the bytes that they arrived as. Only a job that is kept can be found again."""
        held, job = ExitStack(), Job(len(posts))
        held.enter_context(self._room.taken(size, len(posts)))
        self._running.add(task := asyncio.create_task(self._run(job, posts, held)))
        task.add_done_callback(self._running.discard)
        if keep:
            self._kept[job.id] = job
            self._forget_old_jobs()
        return job

    def cancel_all(self) -> None:
        for task in self._running:
            task.cancel()

    def find(self, job_id: str) -> Job | None:
        return self._kept.get(job_id)

    async def _run(self, job: Job, posts: Sequence[Post], held: ExitStack) -> None:
        with held:
            try:
                for some in in_groups(posts, POSTS_PER_TURN):
                    job.results += await self._take_turn(job, some)
            except Exception as error:
                job.error = error
                if not isinstance(error, XposeError):
                    logging.getLogger(__name__).exception("A job failed.")
        job.step = None
        job.ended.set()

    async def _take_turn(self, job: Job, posts: Sequence[Post]) -> list[Row]:
        async def check() -> list[Row]:
            return await asyncio.wrap_future(self.checks.submit(Turn(posts, downloads, partial(setattr, job, "step"))))

        tries = stop_after_attempt(MAX_TRIES if job.results else 1)
        with TemporaryFolder("images") as folder:
            posts, downloads = await self.checks.checker.download(posts, folder)
            return await AsyncRetrying(retry=retry_if_exception_type(BusyError), stop=tries, reraise=True)(check)

    def _forget_old_jobs(self) -> None:
        excess = sum(job.total for job in self._kept.values()) - MAX_KEPT_POSTS
        for job in [job for job in self._kept.values() if job.ended.is_set()]:
            if excess > 0:
                excess -= self._kept.pop(job.id).total
