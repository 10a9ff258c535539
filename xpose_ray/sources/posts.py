"""`import posts`: a table of posts in any supported format."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from xpose_ray.common.plain_text import counted
from xpose_ray.config import Config
from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources import exported
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import origins, short_name
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import MAX_IMAGE_MIB
from xpose_ray.sources.platforms import platform_posts, whatsapp, x
from xpose_ray.sources.platforms.telegram import CHAT
from xpose_ray.sources.post_rows import Post, add_posts, post_row, require_within_limits
from xpose_ray.sources.tabular.cells import IMAGE_COLUMN, Record, TimeColumn, as_text, listed_images
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import Table, read_table
from xpose_ray.workspace.keys import content_id, digest

COLUMNS = Columns(
    {
        "text": ("text", "tweet_text", "post_text", "full_text", "caption", "content", "message", "tweet", "claim"),
        "id": ("post_id", "id_str", "id", "tweet_id"),
        "source_id": ("source_id",),
        "image": IMAGE_COLUMN,
        "posted_at": (
            *("posted_at", "date_posted", "post_date", "posted_on", "posted", "created_at"),
            *("timestamp", "datetime", "date", "published_at"),
            *("post_created", "creation_time", "created_time", "created_utc"),
        ),
        "label": ("label", "class"),
        "split": ("split",),
        "language": ("language", "lang"),
        "helpfulness": ("helpfulness",),
        "group_id": ("group_id",),
    },
    required=("text",),
    unpack=platform_posts,
    unpack_lines=whatsapp.messages,
)
ROWS_SAMPLED = 50
# By our column: what its values are called, and what they look like.
_LOOKS = {
    "posted_at": (
        "dates",
        re.compile(
            r"\A\W*(?:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|1\d{9}(?:\d{3})?\Z|.{3,20}\b20\d\d\b.{0,15}\Z)"
        ),
    ),
    "image": ("images", re.compile(r"\.(?:jpe?g|png|webp|heic|gif)\b|[?&]format=jpg", re.IGNORECASE)),
}
MIN_EDIT_SIMILARITY = 0.6

Files = list[tuple[File, Sequence[Post]]]


class PostTable:
    def __init__(self, table: Table, settings: ImportSettings) -> None:
        self.table = exported.restored(table)
        self.is_export = exported.is_export(table, "posts") and table.found.get("image") == "images"
        self.times = TimeColumn(table.records, "posted_at", settings.day_first)
        self._is_twarc_csv = bool(table.layout.header) and x.is_twarc_csv(table.names)
        self._seen: dict[str, tuple[str, Post]] = {}

    @classmethod
    def open(cls, file: File, settings: ImportSettings, columns: Columns = COLUMNS) -> "PostTable":
        return cls(read_table(file, columns, settings), settings)

    @property
    def summary(self) -> str:
        if self.is_export:
            return f"{self.table.file.name}: read as an export of posts.{self.times.note}"
        others = ", ".join(name for name in self.table.names if name not in self.table.found.values())
        rest = f" Only kept, as `extra`: {others} (--set imports.columns.label=NAME maps one)." if others else ""
        return self.table.summary + rest + self.times.note + self.hints

    @property
    def hints(self) -> str:
        """Names a column that seems to hold the dates or images, if none was read as such."""
        sample, hints = self.table.records[:ROWS_SAMPLED], ""
        for ours, (what, looks) in _LOOKS.items():
            if self._is_twarc_csv or any(record.fields.get(ours) for record in self.table.records):
                continue
            seen = Counter(name for r in sample for name, cell in r.others.items() if looks.search(str(cell)[:2000]))
            for name, _ in seen.most_common(1):
                setting = shlex.quote(f"imports.columns.{ours}={name}")
                hints += f" No {what} were read, but {name} seems to hold them: add --set {setting}"
        return hints

    def posts(self, problems: Mapping[str, list[str]]) -> Sequence[Post]:
        """Rows that are the same are one post."""
        return list({post.post_id: post for post in self.table.kept(self.read, problems)}.values())

    def read(self, record: Record) -> Post:
        """Only records that are the same share an id."""
        post = self._as_exported(record) if self.is_export else self._as_written(record)
        if post.text is not None and not (post.text or post.image_sources or self.is_export):
            raise ItemError("post_is_empty", f"{record.where} has neither text nor an image")
        require_within_limits(post, record.where)
        while (first := self._seen.setdefault(post.post_id, (record.where, post)))[1] != post:
            if record.id("id"):
                raise InputError(f"{record.where} has the id {post.post_id}, as has {first[0]}. Change one.")
            post = replace(post, post_id=digest(post.post_id)[:16])
        return post

    def _as_written(self, record: Record) -> Post:
        record.require_single_values()
        text, images = record.paragraphs("text"), listed_images(record.filled("image"))
        if self._is_twarc_csv:
            text, photos = x.from_twarc_csv(text, as_text(record.cells.get("attachments.media")))
            images = images or photos
        given_id = record.id("id")
        return Post(
            post_id=given_id or digest(text, list(map(short_name, images)))[:16],
            source_id=record.id("source_id") or given_id,
            text=text,
            image_sources=images,
            posted_at=self.times.read(record),
            language=record.label("language"),
            label=record.label("label"),
            split=record.split(),
            helpfulness=record.score("helpfulness", 100),
            group_id=record.id("group_id"),
            extra=record.extra,
        )

    def _as_exported(self, record: Record) -> Post:
        images, text = exported.read_images(record, may_download=True), exported.exact_text(self.table, record)
        if self.table.layout.header and not text:
            text = "" if images else None
        return replace(
            self._as_written(record),
            link=as_text(record.cells.get("link")) or None,
            text=text,
            source_id=record.id("source_id"),
            image_sources=list(images),
            exported_images=images,
            evidence_imported=exported.read_flag(record, "evidence_imported"),
            extra=exported.read_extra(record, "posts"),
        )


def import_posts(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """Reads every file before it stores anything, so that a refused one changes nothing."""
    files, exports = [], set()
    for file in sources:
        table = PostTable.open(file, config.imports)
        files.append((file, table.posts(importer.report.problems)))
        importer.report.notes.append(table.summary)
        exports |= {file.path} if table.is_export else set()
        # Its records take more memory than its posts.
        del table
    files = _without_id_clashes(importer, files, exports, config.imports.replace)
    new = {post.post_id: post.label for _, posts in files for post in posts}
    stored = importer.workspace.current("posts", ["post_id", "label", "imported_from"]).to_pylist()
    paths = {file.path for file in sources}
    gone = [row["post_id"] for row in stored if row["imported_from"] in paths and row["post_id"] not in new]
    withdrawn = set(gone if config.imports.withdraw_missing else ())
    kept = {row["label"] for row in stored if row["post_id"] not in new and row["post_id"] not in withdrawn}
    unused = {row["label"] for row in stored} - kept - set(new.values())

    importer.add_classes(new.values(), config.imports.misleading, without=unused)
    for file, posts in files:
        changed = _changed_since_export(importer, posts) if file.path in exports else posts
        add_posts(importer, changed, file.parent, origin=file.path)
    for post_id in withdrawn:
        importer.leave_out(post_id, "no_longer_in_file")
    if gone and not withdrawn:
        importer.report.notes.append(
            f"{counted(len(gone), 'earlier post is', 'earlier posts are')} no longer in the file (without an id "
            "column, an edited post is a new one), but kept. --set imports.withdraw_missing=true hides such posts."
        )


def _changed_since_export(importer: Importer, posts: Sequence[Post]) -> list[Post]:
    """The others stay as they are, with their failures and the source that may update them."""
    stored = {row["post_id"]: row for row in importer.workspace.current("posts").to_pylist()}
    changed = []
    for post in posts:
        row = post_row(post, {source: image.blob for source, image in post.exported_images.items()})
        # Not every import fills in `evidence_imported`.
        known = stored.get(post.post_id, {})
        if row.items() <= (known | {"evidence_imported": bool(known.get("evidence_imported"))}).items():
            importer.report.counts["posts"]["unchanged"] += 1
        else:
            changed.append(post)
    return changed


def is_edit(old: str, new: str) -> bool:
    """An edit keeps most of the text. A new day's posts under the old ids do not."""
    return old == new or SequenceMatcher(None, old[:2000], new[:2000], False).ratio() >= MIN_EDIT_SIMILARITY


def _without_id_clashes(importer: Importer, files: Files, exports: set[str], may_replace: bool) -> Files:
    """Two files that both count from 1, or that both have a `1.jpg`, would otherwise overwrite each other's posts."""
    stored = importer.workspace.current("posts", ["post_id", "imported_from", "text", "images", "image_sources"])
    owners = {row["post_id"]: row for row in stored.to_pylist()}

    def local_images(folder: File, sources: Sequence[str]) -> set[str | None]:
        return {content_id(data) for name in sources if (data := (folder / name).read_if_fit(MAX_IMAGE_MIB))}

    def clashes(post: Post, file: File) -> bool:
        owner = owners.get(post.post_id)
        if owner is None or owner["text"] is None:
            return False
        if owner["imported_from"] == file.path or file.path in exports:
            return not is_edit(owner["text"], post.text or "")
        if "folder" in owner:
            theirs = local_images(owner["folder"], owner["image_sources"])
        else:
            theirs = origins(importer.workspace, dict(zip(owner["image_sources"], owner["images"], strict=True)))
        ours = local_images(file.parent, post.image_sources)
        return bool(owner["text"] != post.text or (ours and theirs and not ours & theirs))

    def placed(post: Post, file: File) -> Post:
        # A made-up id can be made up again.
        while post.source_id is None and file.path not in exports and clashes(post, file):
            post = replace(post, post_id=digest(post.post_id, "elsewhere")[:16])
        if CHAT in post.extra and clashes(post, file) and owners[post.post_id]["imported_from"] != file.path:
            post = replace(post, post_id=f"{post.extra[CHAT]}-{post.post_id}")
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
