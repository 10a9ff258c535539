"""Serves the review page, and keeps it up with the workspace."""

import asyncio
import logging
import socket
import webbrowser
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict
from yarl import URL

from xpose_ray.errors import SetupError
from xpose_ray.reviewing import views
from xpose_ray.reviewing.access import HEADERS, Access
from xpose_ray.reviewing.errors import explain_errors
from xpose_ray.reviewing.rendering import STATIC, compile_templates
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.service import checking, forms, posts, screens
from xpose_ray.reviewing.service.checks import Checker, Checks
from xpose_ray.reviewing.service.description import description
from xpose_ray.reviewing.service.jobs import Job, Jobs
from xpose_ray.reviewing.service.library import library_page
from xpose_ray.reviewing.service.metrics import Metrics
from xpose_ray.reviewing.service.room import MAX_BODY_BYTES, Room
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.lease import writer

LOOK_FOR_CHANGES_EVERY_S = 2
# An address holds a post's id and a search, each percent-encoded.
MAX_ADDRESS_BYTES = 2**16
# Looking up the name of a client's image host takes one too, however long that lasts.
THREADS = 64

View = Callable[[ReviewState, web.Request, views.Form], web.Response]


def serve(
    workspace: Workspace,
    *,
    host: str = "127.0.0.1",
    port: int = 8800,
    model: str | None = None,
    open_browser: bool = False,
    checker: Checker | None = None,
) -> None:
    """Blocks until interrupted. Port 0 takes any free one; the address is printed once the page is ready."""
    access = Access.when_bound_to(host)
    with _listen(host, port) as listener:
        print("Reading the workspace. A large one takes a minute.", flush=True)
        compile_templates()
        state = ReviewState(workspace, model, checks_posts=bool(checker))
        app = make_app(state, access, checker)
        name = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
        link = URL.build(scheme="http", host=name, port=listener.getsockname()[1], path="/") % {"token": access.token}

        def announce(_: str) -> None:
            print(f"Reviewing {workspace.location}; Ctrl+C stops.\n{link}", flush=True)
            if open_browser:
                # A browser in the terminal returns only when it is closed.
                asyncio.get_running_loop().run_in_executor(None, webbrowser.open, str(link))

        web.run_app(app, sock=listener, print=announce, access_log=None)


def make_app(state: ReviewState, access: Access, checker: Checker | None = None) -> web.Application:
    room = Room()
    metrics = Metrics(room)

    def on_checked(posts: int) -> None:
        metrics.checked_posts.inc(posts)
        state.mark_outdated()

    checks = Checks(checker, state.writer, on_checked) if checker else None
    jobs = Jobs(checks, room) if checks else None

    def threaded(view: View) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            if request.method == "POST" and request.content_type != "application/x-www-form-urlencoded":
                raise web.HTTPUnsupportedMediaType(text="Send a URL-encoded form.")
            fields = parse_qsl((await room.read_body(request)).decode(errors="replace"), keep_blank_values=True)
            return await asyncio.to_thread(view, state, request, MultiDict(fields))

        return handle

    def threaded_api(view: Callable[[ReviewState, web.Request, bytes], web.Response]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            return await asyncio.to_thread(view, state, request, await room.read_body(request))

        return handle

    async def health(_: web.Request) -> web.Response:
        is_written = bool(await asyncio.to_thread(writer, state.workspace.store))
        problem = await asyncio.to_thread(checks.problem) if checks else None
        return web.json_response(
            {
                "checks_posts": bool(checks and not problem),
                "problem": problem,
                "waiting_posts": room.posts,
                "is_being_written": is_written,
            }
        )

    async def openapi(_: web.Request) -> web.Response:
        return web.json_response(description())

    async def following_the_workspace(_: web.Application) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        task = asyncio.create_task(_follow(state))
        yield
        task.cancel()
        if jobs:
            jobs.cancel_all()
        await asyncio.to_thread(state.writer.shutdown, cancel_futures=True)

    limits = {"max_line_size": MAX_ADDRESS_BYTES, "max_field_size": MAX_ADDRESS_BYTES}
    middlewares = [metrics.measure, explain_errors, access.guard]
    app = web.Application(middlewares=middlewares, handler_args=limits, client_max_size=MAX_BODY_BYTES)
    app.add_routes(_checking_routes(state, jobs))
    app.add_routes(
        [
            web.get("/", threaded(views.queue_page)),
            web.get("/post", threaded(views.post_page)),
            web.post("/review", threaded(views.save_review)),
            web.get("/overview", threaded(views.overview_page)),
            web.post("/report", threaded(views.report)),
            web.get("/image/{blob}/{size}", threaded(views.image)),
            web.get("/plot", threaded(views.plot)),
            web.get("/library", threaded(library_page)),
            web.get("/remove", threaded(views.removal_page)),
            web.post("/remove", threaded(views.removal_page)),
            web.get("/results.{format:xlsx|csv}", threaded(views.results)),
            web.post("/results.{format:xlsx|csv}", threaded(views.results)),
            web.post("/api/remove", threaded_api(posts.remove)),
            web.get("/api/posts", threaded_api(posts.list_posts)),
            web.get("/api/posts/{post_id:[^/]+}", threaded_api(posts.read_post)),
            web.put("/api/posts/{post_id:[^/]+}/review", threaded_api(posts.save_review)),
            web.get("/api/health", health),
            web.get("/api/openapi.json", openapi),
            web.get("/metrics", metrics.show),
            web.static("/static", STATIC),
        ]
    )
    app.on_response_prepare.append(_add_headers)
    app.cleanup_ctx.append(following_the_workspace)
    return app


def _checking_routes(state: ReviewState, jobs: Jobs | None) -> list[web.RouteDef]:
    def serving(answer: Callable[[Jobs, web.Request], Awaitable[web.Response]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            if not jobs:
                raise web.HTTPConflict(text="This is `xpose review`, which loads no model. Start `xpose serve`.")
            return await answer(jobs, request)

        return handle

    def screen(view: Callable[[Jobs, ReviewState, web.Request], web.Response]) -> Handler:
        return serving(lambda jobs, request: asyncio.to_thread(view, jobs, state, request))

    def form(start: Callable[[Jobs, web.Request, forms.Form], Awaitable[Job]]) -> Handler:
        async def answer(jobs: Jobs, request: web.Request) -> web.Response:
            return screens.progress_of(await start(jobs, request, await jobs.room.read_form(request)))

        return serving(answer)

    return [
        web.get("/check", screen(screens.check_page)),
        web.post("/check", form(forms.check_post)),
        web.post("/upload", form(forms.check_table)),
        web.post("/outdated", form(forms.check_outdated)),
        web.post("/library", form(forms.add_to_library)),
        web.get("/correct", screen(screens.correction_page)),
        web.post("/correct", form(forms.correct_post)),
        web.get("/job", screen(screens.job_page)),
        web.get("/job.{format:xlsx|csv}", screen(screens.job_table)),
        web.get("/progress", serving(screens.poll)),
        web.post("/api/check", serving(checking.check_posts)),
        web.post("/api/files", serving(checking.check_file)),
        web.post("/api/outdated", serving(checking.check_outdated)),
        web.get("/api/jobs/{job_id}", serving(checking.read_job)),
    ]


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise SetupError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host.") from error


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    # The Back button must not show a review as it was before.
    response.headers.setdefault("Cache-Control", "no-cache" if request.path.startswith("/static/") else "no-store")


async def _follow(state: ReviewState) -> None:
    while True:
        await asyncio.sleep(LOOK_FOR_CHANGES_EVERY_S)
        try:
            await asyncio.to_thread(state.catch_up)
        except Exception:
            logging.getLogger(__name__).exception("The workspace could not be read; the page shows it as it was.")
