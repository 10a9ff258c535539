"""Chosen posts with their evidence and reviews, as one HTML file that needs nothing else."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from xpose_ray.errors import InputError
from xpose_ray.reviewing.pictures import as_jpeg
from xpose_ray.reviewing.post_details import find_post, gather
from xpose_ray.reviewing.queue import Filters, matching_ids
from xpose_ray.reviewing.rendering import STATIC, render
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.workspace import Workspace


def write_report(
    workspace: Workspace,
    file: Path,
    post_ids: Sequence[str] | None = None,
    model: str | None = None,
    notes: bool = False,
) -> int:
    """Without `post_ids`, the reviewed posts, riskiest first. Returns the number of posts."""
    html, posts = render_report(ReviewState(workspace, model), post_ids, notes)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(html, encoding="utf-8")
    return posts


def render_report(state: ReviewState, post_ids: Sequence[str] | None, notes: bool = False) -> tuple[str, int]:
    snapshot = state.current()
    chosen = matching_ids(snapshot, state.reviews.table, Filters(reviewed="yes")) if post_ids is None else post_ids
    posts = {post_id: find_post(snapshot, post_id) for post_id in chosen}
    if not posts:
        raise InputError("There is no post to report on. Review some, or choose them.")
    if unknown := [post_id for post_id, post in posts.items() if not post]:
        raise InputError(f"There is no post with the id {unknown[0]!r}.")

    def inlined(blob: str, size: str) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(state.workspace, blob, size) or b'').decode()}"

    html = render(
        "report.html",
        posts=[gather(state, snapshot, post) for post in posts.values()],
        snapshot=snapshot,
        image_url=inlined,
        stylesheet=(STATIC / "review.css").read_text(encoding="utf-8"),
        written_at=datetime.now(UTC),
        notes=notes,
        live=False,
    )
    return html, len(posts)
