"""Bluesky: a repository's records, the posts of a feed or a search, and Jetstream's events."""

from collections.abc import Iterable

from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.nested import dig, objects_at, text_at
from xpose_ray.workspace.units import Row

_POST = "app.bsky.feed.post"
_IMAGE_URL = "https://cdn.bsky.app/img/feed_fullsize/plain/{author}/{blob}@jpeg"


def posts(value: Row, file: File) -> Iterable[Row] | None:
    items = objects_at(value, "records", "feed", "posts") or [value]
    found = list(filter(None, (_post(item["post"] if isinstance(item.get("post"), dict) else item) for item in items)))
    # A stream also has likes and deletions, which are no posts.
    return found if found or {"did", "time_us", "kind"} <= value.keys() else None


def _post(item: Row) -> Row | None:
    records = (dig(item, path) for path in ("value", "record", "commit.record"))
    if not (record := next((each for each in records if dig(each, "$type") == _POST), None)):
        return None
    uri = text_at(item, "uri") or f"at://{text_at(item, 'did')}/{_POST}/{text_at(item, 'commit.rkey')}"
    author = uri.removeprefix("at://").partition("/")[0]
    shown = [text_at(image, "fullsize") for image in objects_at(item, "embed.images", "embed.media.images")]
    blobs = [text_at(image, "image.ref.$link") for image in objects_at(record, "embed.images", "embed.media.images")]
    return {
        "id": uri,
        "text": text_at(record, "text"),
        "image": shown or [_IMAGE_URL.format(author=author, blob=blob) for blob in blobs if blob],
        "posted_at": record.get("createdAt"),
        "language": text_at(record, "langs.0").partition("-")[0],
        "user_id": author,
    }
