"""`import posts`: a table of posts in any supported format."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from xpose_ray.config import Config
from xpose_ray.errors import InputError
from xpose_ray.sources.cells import as_text, filled, read_id, read_percentage, read_split, read_times
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.sources.tables import Columns, Record, is_blank, read_table
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import Outcome

IMAGE_COLUMN = ("image", "images", "image_path", "image_paths", "image_url", "image_urls", "image_file", "img", "photo")
COLUMNS = Columns(
    {
        "text": ("text", "tweet_text", "post_text", "full_text", "caption", "content", "message", "tweet"),
        "id": ("post_id", "id", "tweet_id"),
        "source_id": ("source_id",),
        "image": IMAGE_COLUMN,
        "posted_at": ("posted_at", "created_at", "timestamp", "date", "published_at"),
        "label": ("label", "class"),
        "split": ("split",),
        "language": ("language", "lang"),
        "helpfulness": ("helpfulness",),
        "group_id": ("group_id",),
    },
    required=("text",),
)
_IMAGE_SEPARATOR = re.compile(
    r"(?<=\.jpg|\.png|\.gif|\.bmp|\.tif|jpeg|webp|heic|avif|tiff)\s*[,;]\s*|\s*[|\n]\s*|[,;\s]+(?=https?://)",
    re.IGNORECASE,
)
MIN_EDIT_SIMILARITY = 0.6

Files = list[tuple[File, list[Post]]]


def import_posts(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """Reads every file before it stores anything, so that a refused one changes nothing."""
    files = [(file, read_posts(file, config.imports, importer.report.notes)) for file in sources]
    files = _without_id_clashes(importer, files, config.imports.replace)
    new = {post.post_id: post.label for _, posts in files for post in posts}
    stored = importer.workspace.current("posts", ["post_id", "label", "imported_from"]).to_pylist()
    paths = {file.path for file in sources}
    gone = [row["post_id"] for row in stored if row["imported_from"] in paths and row["post_id"] not in new]
    withdrawn = set(gone if config.imports.withdraw_missing else ())
    kept = {row["label"] for row in stored if row["post_id"] not in new and row["post_id"] not in withdrawn}
    unused = {row["label"] for row in stored} - kept - set(new.values())

    importer.add_classes(new.values(), config.imports.misleading, without=unused)
    for file, posts in files:
        add_posts(importer, posts, file.parent, origin=file.path)
    for post_id in withdrawn:
        importer.publish(importer.unit("posts", post_id, post_id, None), Outcome.empty("no_longer_in_file"))
    if gone and not withdrawn:
        importer.report.notes.append(
            f"{len(gone):,} earlier posts are no longer in the file (without an id column, an edited post is a new "
            "one), and are kept. To remove them, import again with --set imports.withdraw_missing=true."
        )


def read_posts(file: File, settings: ImportSettings, notes: list[str] | None = None) -> list[Post]:
    records = read_table(file, COLUMNS, settings)
    if notes is not None and records:
        notes.append(columns_note(file, records))
    return list({post.post_id: post for post in posts_of(records, settings, file.suffix == ".xlsx")}.values())


def columns_read(records: Sequence[Record]) -> str:
    return ", ".join(ours if ours == name else f"{name} as {ours}" for ours, name in records[0].found.items())


def columns_note(file: File, records: Sequence[Record]) -> str:
    others = ", ".join(dict.fromkeys(name for record in records for name in record.others))
    rest = f" Only kept, as `extra`: {others} (--set imports.columns.label=NAME maps one)." if others else ""
    return f"{file.name}: read {columns_read(records)}.{rest}"


def posts_of(records: Sequence[Record], settings: ImportSettings, from_spreadsheet: bool = False) -> list[Post]:
    """A post for each record. Only records that are the same share an id."""
    times = read_times(records, "posted_at", settings.day_first)
    posts: dict[str, tuple[str, Post]] = {}
    in_order = []
    for record, posted_at in zip(records, times, strict=True):
        if isinstance(record.fields.get("text"), list | dict):
            raise InputError(f"{record.where}: the text is a list or an object, not text.")
        text = re.sub(r"\r\n?", "\n", as_text(record.fields.get("text")))
        images = image_sources(filled(record, "image"))
        if not text and not images:
            raise InputError(f"{record.where} has neither text nor an image. Fill it in or delete it.")
        given_id = read_id(record, "id", from_spreadsheet)
        post = Post(
            post_id=given_id or digest(text, images)[:16],
            source_id=read_id(record, "source_id", from_spreadsheet) or given_id,
            text=text,
            image_sources=images,
            posted_at=posted_at,
            language=as_text(filled(record, "language")).lower() or None,
            label=as_text(filled(record, "label")).casefold() or None,
            split=read_split(record),
            helpfulness=read_percentage(record, "helpfulness"),
            group_id=as_text(filled(record, "group_id")) or None,
            extra={name: None if is_blank(value) else value for name, value in record.others.items()},
        )
        while post.post_id in posts and posts[post.post_id][1] != post:
            if given_id:
                raise InputError(f"{record.where} has the id {given_id}, as has {posts[given_id][0]}. Change one.")
            post = replace(post, post_id=digest(post.post_id)[:16])
        posts.setdefault(post.post_id, (record.where, post))
        in_order.append(post)
    return in_order


def image_sources(cell: Any) -> list[str]:
    """A cell that is a list, a list written out, or paths or URLs with a separator between them."""
    if isinstance(cell, str) and re.fullmatch(r"\s*\[.*\]\s*", cell, re.DOTALL):
        try:
            cell = json.loads(cell)
        except ValueError:
            cell = [single or double for single, double in re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)]
    sources = cell if isinstance(cell, list) else _IMAGE_SEPARATOR.split(as_text(cell))
    return list(dict.fromkeys(filter(None, map(as_text, sources))))


def is_edit(old: str, new: str) -> bool:
    """An edit keeps most of the text. A new day's posts under the old ids do not."""
    return old == new or SequenceMatcher(None, old[:2000], new[:2000], False).ratio() >= MIN_EDIT_SIMILARITY


def _without_id_clashes(importer: Importer, files: Files, may_replace: bool) -> Files:
    """Two files that both count from 1, or that both have a `1.jpg`, would otherwise overwrite each other's posts."""
    stored = importer.workspace.current("posts", ["post_id", "imported_from", "text", "images", "image_sources"])
    owners = {row["post_id"]: row for row in stored.to_pylist()}

    def local_images(folder: File, sources: Sequence[str]) -> dict[str, str]:
        return {name: content_id((folder / name).read()) for name in sources if (folder / name).is_file()}

    def clashes(post: Post, file: File) -> bool:
        owner = owners.get(post.post_id)
        if owner is None or owner["text"] is None:
            return False
        if owner["imported_from"] == file.path:
            return not is_edit(owner["text"], post.text or "")
        if "folder" in owner:
            theirs = local_images(owner["folder"], owner["image_sources"])
        else:
            theirs = dict(zip(owner["image_sources"], owner["images"], strict=True))
        ours = local_images(file.parent, post.image_sources)
        return bool(owner["text"] != post.text or (ours and theirs and not {*ours.values()} & {*theirs.values()}))

    def placed(post: Post, file: File) -> Post:
        # A made-up id can be made up again.
        while post.source_id is None and clashes(post, file):
            post = replace(post, post_id=digest(post.post_id, "elsewhere")[:16])
        if not may_replace and clashes(post, file):
            raise InputError(
                f"{file.name}: the id {post.post_id} already belongs to a different post, from "
                f"{owners[post.post_id]['imported_from']}. Give the posts distinct ids, or pass "
                "--set imports.replace=true to replace it."
            )
        content = {"text": post.text, "image_sources": post.image_sources, "folder": file.parent}
        owners[post.post_id] = {"imported_from": file.path, **content}
        return post

    return [(file, [placed(post, file) for post in posts]) for file, posts in files]
