"""Reads the rows of a user's table as posts."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources import exported
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import short_name
from xpose_ray.sources.platforms import platform_posts, whatsapp, x
from xpose_ray.sources.post_rows import Post, require_within_limits
from xpose_ray.sources.tabular.cells import IMAGE_COLUMN, Record, TimeColumn, as_text, listed_images
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import Table, read_table
from xpose_ray.workspace.keys import digest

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
