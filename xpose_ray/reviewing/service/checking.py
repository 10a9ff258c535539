"""The API's addresses that check new posts."""

import asyncio
from collections.abc import Sequence

from aiohttp import web

from xpose_ray.common.plain_text import counted
from xpose_ray.errors import InputError, XposeError
from xpose_ray.reviewing.service.checks import UNEXPECTED, Checker
from xpose_ray.reviewing.service.jobs import Job, Jobs
from xpose_ray.reviewing.service.messages import MAX_POSTS_AT_ONCE, CheckRequest
from xpose_ray.reviewing.service.room import RETRY_AFTER
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.units import Row


async def check_posts(jobs: Jobs, request: web.Request) -> web.Response:
    body = await jobs.room.read_body(request)
    with jobs.room.taken(len(body), posts=1):
        posts = await asyncio.to_thread(_read_posts, jobs.checker, body)
    is_polled = "respond-async" in request.headers.get("Prefer", "") or len(posts) > MAX_POSTS_AT_ONCE
    job = jobs.check(Job(f"{counted(len(posts), 'post')} from a program"), posts, len(body), keep=is_polled)
    if is_polled:
        return _accepted(job)
    await job.ended.wait()
    if isinstance(job.error, XposeError):
        raise web.HTTPConflict(text=str(job.error), headers=RETRY_AFTER)
    if job.error:
        raise web.HTTPInternalServerError(text=UNEXPECTED)
    return web.json_response({"posts": job.results})


async def check_file(jobs: Jobs, request: web.Request) -> web.Response:
    body = await jobs.room.read_body(request)
    with jobs.room.taken(len(body), posts=1):
        posts, upload = await asyncio.to_thread(jobs.checker.read_file, (request.query.get("name", ""), body), {}, {})
    return _accepted(jobs.check(Job(upload.name, upload), posts, len(body)))


async def check_outdated(jobs: Jobs, _: web.Request) -> web.Response:
    return _accepted(await jobs.check_outdated())


async def read_job(jobs: Jobs, request: web.Request) -> web.Response:
    job = jobs.find(request.match_info["job_id"])
    posts = await asyncio.to_thread(jobs.standing, job) if job.ended.is_set() else {}
    return web.json_response(_state(job, list(posts.values())))


def _read_posts(checker: Checker, body: bytes) -> list[Post]:
    rows = []
    for number, post in enumerate(CheckRequest.parsed(body).posts):
        if bool((post.text or "").strip() or post.image) == bool(post.link):
            fault = "a link as well as a text or an image" if post.link else "neither a text nor an image"
            raise InputError(f"posts.{number} has {fault}.")
        rows.append(post.model_dump() | {"image": [post.image] if isinstance(post.image, str) else post.image})
    return checker.read_rows(rows)


def _accepted(job: Job) -> web.Response:
    return web.json_response(_state(job, []), status=202, headers={"Location": f"/api/jobs/{job.id}"})


def _state(job: Job, posts: Sequence[Row]) -> Row:
    progress = {"status": job.status, "step": job.step, "done": len(job.results), "total": job.total}
    return {"id": job.id, **progress, "error": job.failure, "posts": posts}
