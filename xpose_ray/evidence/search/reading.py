"""Reads results out of a service's JSON. Whatever has another shape is an error, never "no results"."""

import html
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qs, urlsplit

from xpose_ray.common.dates import read_time
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.service import CallError, Fault

Entry = dict[str, Any]


def unknown_reply(document: Any) -> CallError:
    shape = f"the fields {', '.join(document)}" if isinstance(document, dict) else f"a {type(document).__name__}"
    return CallError(Fault.UNKNOWN_REPLY, f"no results where they should be; got {shape}. {message_of(document)}")


def message_of(document: Any) -> str:
    """The words of an error, wherever the service puts them."""
    if isinstance(document, dict):
        return next(filter(None, (message_of(document.get(name)) for name in ("error", "message", "info"))), "")
    return document if isinstance(document, str) else ""


def entries(document: Any, *names: str) -> list[Entry]:
    """The named lists, joined. At least one must be there, and an empty one beside an error does not count."""
    lists = [document[name] for name in names if name in document] if isinstance(document, dict) else []
    if not lists or not all(isinstance(found, list) and all(isinstance(e, dict) for e in found) for found in lists):
        raise unknown_reply(document)
    if document.get("error") and not any(lists):
        raise unknown_reply(document)
    return [entry for found in lists for entry in found]


def read_hits(found: Sequence[Entry], read: Callable[[Entry], Hit]) -> list[Hit]:
    """An entry with no link is dropped; if that is all of them, the link has moved to another field."""
    hits = [hit for hit in map(read, found) if hit.url]
    if found and not hits:
        raise unknown_reply(found[0])
    return hits


def hit(
    url: Any, title: Any, snippet: Any = None, image_url: Any = None, date: Any = None, rating: str | None = None
) -> Hit:
    """The caller adds the provider and the query."""
    text = (_text(title), _text(snippet))
    return Hit("", None, link(url), *text, link(image_url), published_at=read_time(date), fact_check_rating=rating)


def without_markup(text: Any) -> str | None:
    return html.unescape(re.sub("<[^<>]*>", "", text)) if isinstance(text, str) else None


def _text(value: Any) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def link(value: Any) -> str | None:
    if not isinstance(value, str) or not re.match(r"https?://[^/\s]", value, re.IGNORECASE):
        return None
    if re.match(r"https?://(www\.)?google\.com/(url|goto)\?", value):
        # Only a plain redirect can be opened here; the crawler follows an encrypted one.
        fields = parse_qs(urlsplit(value).query)
        return next(filter(None, map(link, fields.get("url", []) + fields.get("q", []))), value)
    return value
