"""Stores each labelled post with the best text and images to hand, and never with less than it had."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from xpose_ray.common.plain_text import counted
from xpose_ray.config.imports import NotesSettings
from xpose_ray.engine.scope import in_groups
from xpose_ray.sources.community_notes.labels import Labelled
from xpose_ray.sources.community_notes.x_api import FOUND
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

ORIGIN = "community-notes"
POSTS_AT_ONCE = 50_000

# Not `posts`: one that was left out for a while comes back with the text and images that it had.
_EARLIER = """
    SELECT post_id, text, images, image_sources, posted_at, language, label, helpfulness, group_id, extra, content_id,
        commit_id IN (SELECT commit_id FROM posts p WHERE p.post_id = stored_posts.post_id) AS is_current, imported_from
    FROM stored_posts SEMI JOIN wanted USING (post_id)
    QUALIFY row_number() OVER (PARTITION BY post_id ORDER BY commit_id DESC) = 1"""


def publish(
    importer: Importer, posts: Sequence[Labelled], given: Mapping[str, Post], folder: File, settings: NotesSettings
) -> None:
    """`given` are the posts of the user's file, whose images lie under `folder`."""
    without_text = 0
    for batch in in_groups(posts, POSTS_AT_ONCE):
        stored = _by_post(importer, _EARLIER, batch)
        answers = _by_post(importer, "FROM x_posts SEMI JOIN wanted USING (post_id)", batch)
        whole = []
        for post in batch:
            earlier, answer = stored.get(post.post_id, {}), answers.get(post.post_id)
            if post.helpfulness is None and earlier.get("label") == post.label:
                post = replace(post, helpfulness=earlier["helpfulness"])
            has_text = earlier.get("text") is not None
            fault = _fault(answer, settings) if answer else None
            if post.post_id in given:
                whole.append(_with_label(given[post.post_id], post))
            elif fault and not has_text:
                importer.leave_out(post.post_id, fault)
            elif answer and settings.x_api and not fault and (not has_text or _lacks_photos(earlier, answer)):
                fields = {name: answer[name] for name in ("post_id", "text", "posted_at", "language")}
                whole.append(_with_label(Post(**fields, image_sources=answer["photo_urls"]), post))
            else:
                _relabel(importer, post, earlier)
                without_text += not has_text
        add_posts(importer, whole, folder, ORIGIN)
    if without_text:
        importer.report.notes.append(
            f"{counted(without_text, 'post has', 'posts have')} no text or images yet. They come from "
            "imports.notes.posts_file=FILE, or from imports.notes.x_api=true within spending.cap_usd."
        )


def _by_post(importer: Importer, sql: str, posts: Iterable[Labelled]) -> dict[str, Row]:
    wanted = string_table(post_id=[post.post_id for post in posts])
    return {row["post_id"]: row for row in importer.workspace.query(sql, wanted=wanted).to_pylist()}


def _fault(answer: Row, settings: NotesSettings) -> str | None:
    if answer["status"] != FOUND:
        return f"post_{answer['status']}"
    return "post_has_no_photo" if settings.require_photo and not answer["photo_urls"] else None


def _lacks_photos(earlier: Row, answer: Row) -> bool:
    """Whether the post is the one that X gave, less a photo that could not be had at the time."""
    return bool(earlier["text"] == answer["text"] and set(earlier["image_sources"]) < set(answer["photo_urls"]))


def _note_ids(post: Labelled) -> dict[str, list[str]]:
    return {"note_ids": list(map(str, post.note_ids))}


def _with_label(content: Post, post: Labelled) -> Post:
    return replace(
        content,
        post_id=post.post_id,
        source_id=post.post_id,
        posted_at=post.posted_at or content.posted_at,
        label=post.label,
        split=None,
        helpfulness=post.helpfulness,
        extra={**content.extra, **_note_ids(post)},
    )


def _relabel(importer: Importer, post: Labelled, earlier: Row) -> None:
    """Keeps the text and images that the post had. With none, its text is null, which tells it from an empty one."""
    bare: Row = {"text": None, "images": [], "image_sources": [], "content_id": digest(None, [])}
    row = {
        **bare,
        **earlier,
        "post_id": post.post_id,
        "posted_at": post.posted_at or earlier.get("posted_at"),
        "label": post.label,
        "helpfulness": post.helpfulness,
        "extra": json.dumps(json.loads(earlier.get("extra") or "{}") | _note_ids(post), ensure_ascii=False),
        "imported_from": ORIGIN,
    }
    if row == earlier and earlier["is_current"]:
        importer.report.counts["posts"]["unchanged"] += 1
    else:
        row.pop("is_current", None)
        importer.add("posts", post.post_id, posts=[{**row, "source_id": post.post_id}])
