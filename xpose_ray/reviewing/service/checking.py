"""The API's addresses that check new posts."""

import asyncio
from collections.abc import Callable
from pathlib import PurePath

from aiohttp import web

from xpose_ray.errors import InputError, XposeError
from xpose_ray.reviewing.service.checks import Checks, Job, QueueFullError
from xpose_ray.reviewing.service.messages import MAX_BODY_MIB, MAX_POSTS, MAX_POSTS_AT_ONCE, CheckRequest
from xpose_ray.reviewing.service.parsing import parsed, too_large
from xpose_ray.reviewing.wording import TITLES
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

RETRY_AFTER = {"Retry-After": "10"}
_UNEXPECTED = "The check failed unexpectedly. The server's log has the details."


class Checking:
    def __init__(self, checks: Checks | None) -> None:
        self._running = checks

    @property
    def _checks(self) -> Checks:
        if not self._running:
            raise web.HTTPConflict(text="This is `xpose review`, which loads no model. Start `xpose serve` instead.")
        return self._running

    async def check_posts(self, request: web.Request) -> web.Response:
        def read(body: bytes) -> list[Post]:
            posts = parsed(CheckRequest, body).posts
            if empty := [n for n, post in enumerate(posts) if not ((post.text or "").strip() or post.image)]:
                raise InputError(f"posts.{empty[0]} has neither a text nor an image.")
            images = [[post.image] if isinstance(post.image, str) else post.image for post in posts]
            rows = [post.model_dump() | {"image": own} for post, own in zip(posts, images, strict=True)]
            return self._checks.checker.read_rows(rows)

        job = await self._submit(request, read, "respond-async" in request.headers.get("Prefer", ""))
        if self._checks.find(job.id):
            return _accepted(job)
        try:
            await asyncio.wrap_future(job.ended)
        except XposeError as error:
            raise web.HTTPConflict(text=str(error), headers=RETRY_AFTER) from error
        return web.json_response({"posts": job.results})

    async def check_file(self, request: web.Request) -> web.Response:
        def read(body: bytes) -> list[Post]:
            suffixes = "".join(PurePath(request.query.get("name", "")).suffixes[-2:])
            with TemporaryFolder("upload") as folder:
                file = (
                    folder / f"upload{suffixes if suffixes.replace('.', '').isalnum() and len(suffixes) < 40 else ''}"
                )
                file.write_bytes(body)
                return self._checks.checker.read_file(file)

        return _accepted(await self._submit(request, read, is_job=True))

    async def job(self, request: web.Request) -> web.Response:
        if not (job := self._checks.find(request.match_info["job_id"])):
            raise web.HTTPNotFound(text="There is no such job. Jobs do not outlast the server, but checked posts do.")
        return web.json_response(_state(job))

    async def _submit(self, request: web.Request, read: Callable[[bytes], list[Post]], is_job: bool) -> Job:
        if (request.content_length or 0) > MAX_BODY_MIB * 2**20:
            raise too_large()
        try:
            self._checks.require_room(1, request.content_length or 0)
            body = await request.read()
            if len(posts := await asyncio.to_thread(read, body)) > MAX_POSTS:
                raise too_large()
            return self._checks.submit(posts, len(body), keep=is_job or len(posts) > MAX_POSTS_AT_ONCE)
        except InputError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        except QueueFullError as error:
            raise web.HTTPTooManyRequests(text="Too many posts are waiting.", headers=RETRY_AFTER) from error


def _accepted(job: Job) -> web.Response:
    return web.json_response(_state(job), status=202, headers={"Location": f"/api/jobs/{job.id}"})


def _state(job: Job) -> Row:
    has_ended = job.ended.done()
    error = job.ended.exception() if has_ended else None
    return {
        "id": job.id,
        "status": "failed" if error else "done" if has_ended else "running" if job.step or job.results else "waiting",
        "step": TITLES.get(job.step or "", job.step),
        "done": len(job.results),
        "total": job.total,
        "error": error and (str(error) if isinstance(error, XposeError) else _UNEXPECTED),
        "posts": job.results if has_ended else [],
    }
