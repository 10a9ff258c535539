"""The pages that start checks and show how they went. They block, and the server runs them in threads."""

import math
from pathlib import PurePath
from urllib.parse import quote

from aiohttp import web

from xpose_ray.reviewing import views
from xpose_ray.reviewing.errors import in_plain_words
from xpose_ray.reviewing.rendering import render
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.service.jobs import Job, Jobs
from xpose_ray.sources.image_store import is_lost_image
from xpose_ray.sources.tabular.tables import TABLE_SUFFIXES
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.temporary import TemporaryFolder

JOBS_LISTED = 20
ROWS_PER_PAGE = 100

_POSTS = "SELECT post_id, content_id, text, images[1] AS image FROM posts SEMI JOIN shown USING (post_id)"


class Pager:
    def __init__(self, items: int, asked: int, per_page: int) -> None:
        self.items, self.pages = items, max(1, math.ceil(items / per_page))
        self.number = min(asked, self.pages)
        self.shown = slice((self.number - 1) * per_page, self.number * per_page)


def check_page(jobs: Jobs, state: ReviewState, request: web.Request) -> web.Response:
    newest = enumerate(reversed(jobs.kept()))
    recent = [job for age, job in newest if age < JOBS_LISTED or not job.ended.is_set()]
    shown = [job for job in recent if _may_show(jobs, job)]
    return views.page(state, state.current(), "check.html", jobs=shown, suffixes=TABLE_SUFFIXES, plain=in_plain_words)


def job_page(jobs: Jobs, state: ReviewState, request: web.Request) -> web.Response:
    job = jobs.find(request.query.get("id", ""))
    if not _may_show(jobs, job):
        raise web.HTTPNotFound(text="The post has been removed.")
    # A new snapshot would slow a job that is running, whose page only has its progress.
    has_ended = job.ended.is_set()
    snapshot, results = (state.current(), jobs.standing(job)) if has_ended else (state.snapshot, {})
    only_problems = "problems" in request.query
    places = [place for place, post in results.items() if post["problems"] or not only_problems]
    pager = Pager(len(places), views.filters_of(request.query).page, ROWS_PER_PAGE)
    shown = string_table(post_id=[results[place]["post_id"] for place in places[pager.shown]])
    posts = {p["post_id"]: p | {"review": state.reviews.standing(p)} for p in snapshot.rows(_POSTS, shown=shown)}
    return views.page(
        state,
        snapshot,
        "job.html",
        job=job,
        has_ended=has_ended,
        results=results,
        lost_photos=sum(is_lost_image(problem) for post in results.values() for problem in post["problems"]),
        only_problems=only_problems,
        pager=pager,
        places=places[pager.shown],
        posts=posts,
        plain=in_plain_words,
    )


def job_table(jobs: Jobs, state: ReviewState, request: web.Request) -> web.Response:
    job = jobs.find(request.query.get("id", ""))
    if not (job.upload and (results := jobs.standing(job))):
        raise web.HTTPNotFound(text="This check has no rows to download.")
    worded = {place: post | {"problems": [*map(in_plain_words, post["problems"])]} for place, post in results.items()}
    name = f"{PurePath(job.upload.name).stem}-checked.{request.match_info['format']}"
    with TemporaryFolder("results") as folder:
        job.upload.write(folder / name, worded)
        download = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
        return web.Response(body=(folder / name).read_bytes(), headers=download)


def correction_page(jobs: Jobs, state: ReviewState, request: web.Request) -> web.Response:
    snapshot = state.current()
    post_id = views.require_post(snapshot, request.query.get("id", ""))["post_id"]
    post = snapshot.one("FROM posts WHERE post_id = $id", id=post_id)
    return views.page(state, snapshot, "correct.html", post=post, review=state.reviews.standing(post))


async def poll(jobs: Jobs, request: web.Request) -> web.Response:
    return progress_of(jobs.find(request.query.get("id", "")))


def progress_of(job: Job) -> web.Response:
    return web.Response(text=render("progress.html", job=job, plain=in_plain_words), content_type="text/html")


def _may_show(jobs: Jobs, job: Job) -> bool:
    """The title of a job for one post has that post's words."""
    return len(job.results) != 1 or job.total != 1 or bool(jobs.remaining(job))
