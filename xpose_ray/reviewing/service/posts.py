"""The API's addresses that read, review and remove posts. They block, and the server runs them in threads."""

from aiohttp import web
from pydantic import TypeAdapter

from xpose_ray.errors import SetupError
from xpose_ray.reviewing import queue
from xpose_ray.reviewing.post_details import gather
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.reviewing.reviews import ReviewConflictError
from xpose_ray.reviewing.service.messages import NewReview, RemovalRequest
from xpose_ray.reviewing.views import filters_of, removed, require_choice, require_post
from xpose_ray.workspace.units import Row

_LISTED = ("post_id", "text", "posted_at", "finding", "verdict", "probability", "is_outdated")
_OF_A_QUOTE = ("page_id", "text", "source", "title", "published_at", "influence")


def list_posts(state: ReviewState, request: web.Request, _: bytes) -> web.Response:
    posts, total, pages = queue.flat_page(state.current(), state.reviews.table, filters_of(request.query))
    listed = [
        {name: post[name] for name in _LISTED} | {"review": _review(state.reviews.standing(post))} for post in posts
    ]
    return _reply({"posts": listed, "total": total, "pages": pages})


def read_post(state: ReviewState, request: web.Request, _: bytes) -> web.Response:
    snapshot = state.current()
    details = gather(state, snapshot, require_post(snapshot, request.match_info["post_id"]))
    known = details.post | details.verdict | details.finding
    return _reply(
        {
            **{name: known.get(name) for name in _LISTED},
            "finding_reason": details.finding.get("reason"),
            **{name: details.finding.get(name) for name in ("confidence", "photo")},
            "review": _review(details.review),
            "excerpts": [
                {n: q[n] for n in _OF_A_QUOTE} | {"stance": q["stance"].get("stance")} for q in details.quotes
            ],
            "facts": snapshot.rows("FROM facts WHERE post_id = $id ORDER BY place", id=known["post_id"]),
        }
    )


def save_review(state: ReviewState, request: web.Request, body: bytes) -> web.Response:
    snapshot, review = state.current(), NewReview.parsed(body)
    post = require_post(snapshot, request.match_info["post_id"])
    changes = {
        name: value or None for name, value in review.model_dump(exclude={"version"}, exclude_unset=True).items()
    }
    require_choice(snapshot, changes.get("verdict"))
    shown = snapshot.one("SELECT verdict, model FROM queue WHERE rank = $rank", rank=post["rank"])
    try:
        return _reply(_review(state.reviews.save(post, changes, shown, review.version)))
    except ReviewConflictError as error:
        raise web.HTTPConflict(text="The post has another review now. Read it, and give its version.") from error
    except (OSError, SetupError) as error:
        raise web.HTTPConflict(text=f"The workspace cannot be written to: {error}") from error


def remove(state: ReviewState, _: web.Request, body: bytes) -> web.Response:
    asked = RemovalRequest.parsed(body)
    return _reply(vars(removed(state, asked.kind, asked.names, asked.dry_run)))


def _review(standing: Row) -> Row:
    return {name: standing[name] for name in ("verdict", "note", "reviewer")} | {"version": standing["commit_id"]}


def _reply(value: Row) -> web.Response:
    return web.json_response(body=TypeAdapter(dict).dump_json(value))
