"""Mastodon: the statuses of its API, and the `outbox.json` of its archive."""

import re
from collections.abc import Iterable

from lxml.html import fragment_fromstring

from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.tabular.columns import LeftOut
from xpose_ray.sources.tabular.json_rows import objects_at, text_at
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import well_formed

_OWN_FIELDS = {"media_attachments", "spoiler_text", "reblog"}


def posts(value: Row, file: File) -> Iterable[Row | LeftOut] | None:
    if "orderedItems" in value:
        # A boost has only the address of another's post.
        items = [item.get("type") == "Create" and item.get("object") for item in objects_at(value, "orderedItems")]
        return [_archived(note) if isinstance(note, dict) else LeftOut("boosts") for note in items]
    if "content" not in value or not value.keys() & _OWN_FIELDS:
        return None
    shown = value["reblog"] if isinstance(value.get("reblog"), dict) else value
    media = objects_at(shown, "media_attachments")
    images = [text_at(each, "url", "remote_url") for each in media if each.get("type") in ("image", "video", "gifv")]
    own = {"text": _plain(shown, "spoiler_text"), "image": images, "author": text_at(value, "account.acct") or None}
    return [{name: cell for name, cell in value.items() if not isinstance(cell, dict | list)} | own]


def _archived(note: Row) -> Row:
    media = objects_at(note, "attachment")
    urls = [text_at(each, "url") for each in media if text_at(each, "mediaType").startswith(("image/", "video/"))]
    return {
        "id": text_at(note, "id").rpartition("/")[2],
        "text": _plain(note, "summary"),
        # A server's own path may come before the archive's folder.
        "image": [url if is_url(url) else re.sub(r"\A.*/(?=media_attachments/)|\A/", "", url) for url in urls],
        "posted_at": note.get("published"),
        "url": note.get("url") or note.get("id"),
    }


def _plain(status: Row, warning: str) -> str:
    """Its content warning, and then its text."""
    with_breaks = re.sub(r"<br\b[^>]*>|</(?:p|li|blockquote)>", "\n", well_formed(text_at(status, "content")))
    text = fragment_fromstring(f"<div>{with_breaks}</div>", create_parent=True).text_content()
    return f"{text_at(status, warning)}\n{text}".strip()
