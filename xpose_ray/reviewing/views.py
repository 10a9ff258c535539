"""What each address answers. These functions block, and the server runs them in threads."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from multidict import MultiMapping
from pydantic import ValidationError

from xpose_ray.errors import InputError, SetupError
from xpose_ray.removal.erasing import RemovalReport
from xpose_ray.reviewing import overview, queue
from xpose_ray.reviewing.pictures import SIDES_PX, as_jpeg
from xpose_ray.reviewing.post_details import find_post, gather
from xpose_ray.reviewing.queue import Filters
from xpose_ray.reviewing.rendering import render, url
from xpose_ray.reviewing.report import render_report
from xpose_ray.reviewing.results import export_results
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.reviews import DECISION, MAX_NOTE_CHARS, ReviewConflictError
from xpose_ray.reviewing.snapshot import Snapshot
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

NEAR_DUPLICATES_SHOWN = 5
# A report has its images inside it, and a browser cannot open one of any size.
MAX_REPORT_POSTS = 1000

Form = MultiMapping[str]


def queue_page(state: ReviewState, request: web.Request, _: Form) -> web.Response:
    snapshot, standings, filters = state.current(), state.reviews.table, filters_of(request.query)
    # Coming back from a post, the queue opens at that post.
    at = find_post(snapshot, request.query["at"]) if "at" in request.query else {}
    found = queue.queue_page(snapshot, standings, filters, at.get("rank", 0))
    values = {"progress": queue.progress(snapshot, standings), "max_report_posts": MAX_REPORT_POSTS}
    return page(state, snapshot, "queue.html", filters=filters, queue=found, **values)


def post_page(state: ReviewState, request: web.Request, _: Form) -> web.Response:
    snapshot, standings, filters = state.current(), state.reviews.table, filters_of(request.query)
    if filters.reviewed == "no" and not filters.began:
        filters.began = datetime.now(UTC)
    details = gather(state, snapshot, post := require_post(snapshot, request.query.get("id", "")))
    return page(
        state,
        snapshot,
        "post.html",
        filters=filters,
        details=details,
        review=_review_as_shown(snapshot, details.review, post),
        around=queue.neighbours(snapshot, standings, filters, post["rank"]),
        duplicates=queue.near_duplicates(snapshot, standings, post, NEAR_DUPLICATES_SHOWN),
    )


def save_review(state: ReviewState, request: web.Request, form: Form) -> web.Response:
    """The form names what its page showed. A verdict or note that is left out is kept, and an empty one is cleared."""
    if not form.keys() >= {"content_id", "version", "model", "model_verdict"}:
        raise web.HTTPBadRequest(text="The save does not say what the page showed. Reload the page.")
    snapshot, filters = state.current(), filters_of(request.query)
    post = require_post(snapshot, request.query.get("id", ""))
    if form["content_id"] != post["content_id"]:
        raise web.HTTPConflict(text="The post has changed since this page was loaded. Reload it.")
    given = form.keys() & {"verdict", "note", "reviewer"}
    changes = {name: form[name].replace("\r\n", "\n").strip() or None for name in given}
    require_choice(snapshot, changes.get("verdict"))
    if len(changes.get("note") or "") > MAX_NOTE_CHARS:
        raise web.HTTPBadRequest(text=f"A note has at most {MAX_NOTE_CHARS:,} characters.")
    shown = {"model": form["model"] or None, "verdict": form["model_verdict"] or None}
    is_from_script = request.headers.get("Accept") == "application/json"
    try:
        standing, status = state.reviews.save(post, changes, shown, form["version"], form.get("save_id")), 200
    except ReviewConflictError as conflict:
        if not is_from_script:
            raise web.HTTPConflict(text=_both_versions(conflict.standing, changes)) from conflict
        standing, status = conflict.standing, 409
    except (OSError, SetupError) as error:
        raise web.HTTPServiceUnavailable(text=f"The workspace cannot be written to: {error}") from error
    if not is_from_script:
        raise web.HTTPSeeOther(url("/post", **filters.as_query(id=post["post_id"])))
    reply = {"review": _review_as_shown(snapshot, standing, post), "latest_model_verdict": post["verdict"] or ""}
    return web.json_response(reply, status=status)


def overview_page(state: ReviewState, request: web.Request, _: Form) -> web.Response:
    snapshot, plots = state.current(), overview.plots(state.workspace.store)
    return page(state, snapshot, "overview.html", plots=plots, **overview.summarise(snapshot, state.reviews.table))


def removal_page(state: ReviewState, request: web.Request, _: Form) -> web.Response:
    """It lists what would go, and its form comes back here to remove that."""
    kind, name = (request.query.get(part, "") for part in ("kind", "name"))
    report = removed(state, kind, [name], dry_run=request.method != "POST")
    return page(
        state, state.current(), "remove.html", kind=kind, name=name, report=report, is_done=request.method == "POST"
    )


def removed(state: ReviewState, kind: str, names: Sequence[str], dry_run: bool) -> RemovalReport:
    try:
        return state.remove(kind, names, dry_run)
    except InputError as error:
        raise web.HTTPNotFound(text=str(error)) from error
    except (OSError, SetupError) as error:
        raise web.HTTPConflict(text=str(error)) from error


def results(state: ReviewState, request: web.Request, form: Form) -> web.Response:
    name, post_ids = f"xpose-results.{request.match_info['format']}", _chosen(state, request, form)
    with TemporaryFolder("results") as folder:
        try:
            export_results(state.workspace.reopened(), folder / name, post_ids)
        except SetupError as error:
            raise web.HTTPConflict(text=str(error)) from error
        return web.Response(body=(folder / name).read_bytes(), headers=_saved_as(name))


def report(state: ReviewState, request: web.Request, form: Form) -> web.Response:
    post_ids = _chosen(state, request, form)
    if len(post_ids) > MAX_REPORT_POSTS:
        raise web.HTTPBadRequest(text=f"A report holds at most {MAX_REPORT_POSTS:,} posts. Filter them, or tick some.")
    try:
        html, _ = render_report(state, post_ids, "notes" in form)
    except InputError as error:
        raise web.HTTPBadRequest(text=str(error)) from error
    return web.Response(text=html, content_type="text/html", headers=_saved_as("xpose-report.html"))


def _chosen(state: ReviewState, request: web.Request, form: Form) -> list[str]:
    """The ticked posts that have not been removed since, or else those that match the filter."""
    snapshot = state.current()
    # The ids come percent-encoded, since a form would change a line break in one.
    if ticked := list(map(unquote, form.getall("post", ()))):
        known = set(snapshot.ids.to_pylist())
        return [post_id for post_id in ticked if post_id in known]
    return queue.matching_ids(snapshot, state.reviews.table, filters_of(request.query))


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def image(state: ReviewState, request: web.Request, _: Form) -> web.Response:
    blob, size = request.match_info["blob"], request.match_info["size"]
    if size not in SIDES_PX or not (jpeg := as_jpeg(state.workspace, blob, size)):
        raise web.HTTPNotFound(text="There is no such image.")
    for_good = {"Cache-Control": "private, max-age=31536000, immutable"}
    return web.Response(body=jpeg, content_type="image/jpeg", headers=for_good)


def plot(state: ReviewState, request: web.Request, _: Form) -> web.Response:
    name, store = request.query.get("name"), state.workspace.store
    if name not in overview.plots(store):
        raise web.HTTPNotFound(text="There is no such plot.")
    return web.Response(body=store.read(f"reports/{name}"), content_type="image/png")


def _review_as_shown(snapshot: Snapshot, standing: Row, verdict: Row) -> dict[str, str]:
    return {
        **{name: standing[name] or "" for name in DECISION},
        "version": standing["commit_id"],
        "remark": snapshot.choices.remark(standing["verdict"], standing["model_verdict"], verdict),
        "tone": snapshot.choices.tone(standing["verdict"]),
    }


def _both_versions(standing: Row, changes: Row) -> str:
    """For a form that was sent without the page's script."""
    saved, yours = (f"{row['verdict'] or 'No verdict'}\n{row['note'] or ''}" for row in (standing, standing | changes))
    return f"Not saved: the review was changed elsewhere.\n\nSaved now: {saved}\n\nYours: {yours}"


def filters_of(query: Mapping[str, str]) -> Filters:
    try:
        return Filters.model_validate({name: value for name, value in query.items() if value})
    except ValidationError as error:
        problem = error.errors()[0]
        raise web.HTTPBadRequest(text=f"The filter “{problem['loc'][0]}” cannot be used. {problem['msg']}.") from error


def require_choice(snapshot: Snapshot, verdict: str | None) -> None:
    if verdict and not snapshot.choices.allows(verdict):
        raise web.HTTPBadRequest(text=f"A verdict is one of: {', '.join(snapshot.choices.offered)}.")


def require_post(snapshot: Snapshot, post_id: str) -> Row:
    if post := find_post(snapshot, post_id):
        return post
    raise web.HTTPNotFound(text="There is no post with that id.")


def page(state: ReviewState, snapshot: Snapshot, template: str, **values: Any) -> web.Response:
    html = render(
        template,
        snapshot=snapshot,
        workspace_name=PurePosixPath(state.workspace.store.root).name,
        workspace_id=digest(state.workspace.store.root)[:16],
        image_url="/image/{}/{}".format,
        live=True,
        checks_posts=state.checks_posts,
        location=state.workspace.location,
        **values,
    )
    return web.Response(text=html, content_type="text/html")
