"""The API's addresses that check new posts."""

import asyncio
from collections.abc import Callable
from pathlib import PurePath

from aiohttp import web

from xpose_ray.errors import InputError, XposeError
from xpose_ray.reviewing.service.checks import UNEXPECTED, Checker, Checks
from xpose_ray.reviewing.service.jobs import Job, Jobs
from xpose_ray.reviewing.service.messages import MAX_POSTS, MAX_POSTS_AT_ONCE, CheckRequest
from xpose_ray.reviewing.service.parsing import parsed, too_large
from xpose_ray.reviewing.service.room import RETRY_AFTER, Room
from xpose_ray.reviewing.wording import TITLES
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row


class Checking:
    def __init__(self, checks: Checks | None, room: Room) -> None:
        self._running, self._room = checks and Jobs(checks, room), room

    @property
    def _jobs(self) -> Jobs:
        if not self._running:
            raise web.HTTPConflict(text="This is `xpose review`, which loads no model. Start `xpose serve` instead.")
        return self._running

    @property
    def _checker(self) -> Checker:
        return self._jobs.checks.checker

    def stop(self) -> None:
        if self._running:
            self._running.cancel_all()

    async def check_posts(self, request: web.Request) -> web.Response:
        def read(body: bytes) -> list[Post]:
            posts = parsed(CheckRequest, body).posts
            for number, post in enumerate(posts):
                if bool((post.text or "").strip() or post.image) == bool(post.link):
                    fault = "a link as well as a text or an image" if post.link else "neither a text nor an image"
                    raise InputError(f"posts.{number} has {fault}.")
            images = [[post.image] if isinstance(post.image, str) else post.image for post in posts]
            rows = [post.model_dump() | {"image": own} for post, own in zip(posts, images, strict=True)]
            return self._checker.read_rows(rows)

        job = await self._submit(request, read, "respond-async" in request.headers.get("Prefer", ""))
        if self._jobs.find(job.id):
            return _accepted(job)
        await job.ended.wait()
        if isinstance(job.error, XposeError):
            raise web.HTTPConflict(text=str(job.error), headers=RETRY_AFTER)
        if job.error:
            raise web.HTTPInternalServerError(text=UNEXPECTED)
        return web.json_response({"posts": job.results})

    async def check_file(self, request: web.Request) -> web.Response:
        def read(body: bytes) -> list[Post]:
            suffixes = "".join(PurePath(request.query.get("name", "")).suffixes[-2:])
            with TemporaryFolder("upload") as folder:
                file = (
                    folder / f"upload{suffixes if suffixes.replace('.', '').isalnum() and len(suffixes) < 40 else ''}"
                )
                file.write_bytes(body)
                return self._checker.read_file(file)

        return _accepted(await self._submit(request, read, is_job=True))

    async def check_outdated(self, _: web.Request) -> web.Response:
        posts = await asyncio.to_thread(self._checker.outdated_posts)
        return _accepted(self._jobs.start(posts[:MAX_POSTS], 0, keep=True))

    async def job(self, request: web.Request) -> web.Response:
        if not (job := self._jobs.find(request.match_info["job_id"])):
            raise web.HTTPNotFound(text="There is no such job. Jobs do not outlast the server, but checked posts do.")
        state = _state(job)
        # A post that has since been removed must not be given out.
        gone = await asyncio.to_thread(self._checker.missing, [post["post_id"] for post in state["posts"]])
        return web.json_response(state | {"posts": [post for post in state["posts"] if post["post_id"] not in gone]})

    async def _submit(self, request: web.Request, read: Callable[[bytes], list[Post]], is_job: bool) -> Job:
        jobs, body = self._jobs, await self._room.read_body(request)
        try:
            with self._room.taken(len(body), posts=1):
                posts = await asyncio.to_thread(read, body)
        except InputError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        if len(posts) > MAX_POSTS:
            raise too_large()
        return jobs.start(posts, len(body), keep=is_job or len(posts) > MAX_POSTS_AT_ONCE)


def _accepted(job: Job) -> web.Response:
    return web.json_response(_state(job), status=202, headers={"Location": f"/api/jobs/{job.id}"})


def _state(job: Job) -> Row:
    has_ended, error = job.ended.is_set(), job.error
    return {
        "id": job.id,
        "status": "failed" if error else "done" if has_ended else "running" if job.step or job.results else "waiting",
        "step": TITLES.get(job.step or "", job.step),
        "done": len(job.results),
        "total": job.total,
        "error": error and (str(error) if isinstance(error, XposeError) else UNEXPECTED),
        "posts": job.results if has_ended else [],
    }
