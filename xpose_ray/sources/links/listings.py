"""The addresses that a feed or a plain list names."""

import io
import re
from datetime import UTC, datetime
from typing import NamedTuple

from xpose_ray.errors import InputError
from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.tabular.encoded_text import EncodedText
from xpose_ray.sources.tabular.tables import TEXT_SUFFIXES

MAX_LIST_MIB = 32
FEED_SUFFIXES = (".xml", ".rss", ".atom", ".rdf")
_FEED = re.compile(rb"\A(?:[^<]|<[?!])*+<(?:\w+:)?(?:rss|feed|RDF)[\s>]")


class Listed(NamedTuple):
    url: str
    published_at: datetime | None = None
    updated_at: datetime | None = None


def is_feed(data: bytes) -> bool:
    """By its first element, since servers give feeds every kind of type. UTF-16 has zero bytes between letters."""
    return bool(_FEED.match(data[:4096].replace(b"\0", b"")))


def feed_entries(data: bytes, url: str | None) -> list[Listed]:
    """Of RSS or Atom. A damaged feed gives the entries that can be made out."""
    import feedparser

    # Given anything but a stream, it would open a file or an address of that name.
    feed = feedparser.parse(io.BytesIO(data), response_headers={"content-location": url or ""}, sanitize_html=False)
    return [
        Listed(entry["link"].strip(), *(_time(dict.get(entry, f"{name}_parsed")) for name in ("published", "updated")))
        for entry in feed.entries
        if is_url(entry.get("link", "").strip())
    ]


def listed_in(file: File) -> list[Listed] | None:
    """None unless the file is a feed, or has one address on each line and at most a heading and comments beside."""
    if file.suffix in FEED_SUFFIXES:
        if not is_feed(data := file.read(MAX_LIST_MIB)):
            raise InputError(f"{file.name} is no RSS or Atom feed.")
        return feed_entries(data, None)
    if file.suffix not in TEXT_SUFFIXES or not (data := file.read_if_fit(MAX_LIST_MIB)):
        return None
    stripped = (line.strip().strip('"') for line in EncodedText.of(data, None, file.name).whole().splitlines())
    lines = [line for line in stripped if line and not line.startswith("#")]
    urls = lines[1:] if lines and re.fullmatch(r"[\w ]+", lines[0]) else lines
    return list(map(Listed, urls)) if urls and all(is_url(url) and len(url.split()) == 1 for url in urls) else None


def _time(parsed: tuple[int, ...] | None) -> datetime | None:
    return datetime(parsed[0], parsed[1], parsed[2], parsed[3], parsed[4], tzinfo=UTC) if parsed and parsed[0] else None
