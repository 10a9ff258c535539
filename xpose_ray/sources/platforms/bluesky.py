"""Bluesky: a repository's records, the posts of a feed, a search or a thread, and Jetstream's events."""

from collections.abc import Iterable, Iterator

from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.columns import REMOTE_VIDEO, LeftOut
from xpose_ray.sources.tabular.json_rows import dig, objects_at, text_at
from xpose_ray.workspace.units import Row

_POST = "app.bsky.feed.post"
_IMAGE_URL = "https://cdn.bsky.app/img/feed_fullsize/plain/{author}/{blob}@jpeg"
# Over four photos are a gallery's items. A post that quotes another has its own under `media`.
_PHOTOS = ("embed.images", "embed.items", "embed.media.images", "embed.media.items")


def posts(value: Row, file: File) -> Iterable[Row | LeftOut] | None:
    if isinstance(value.get("thread"), dict):
        items = list(_in_thread(value["thread"]))
    else:
        items = objects_at(value, "records", "feed", "posts", "thread") or [value]
    found = [each for item in items for each in _post(item)]
    # A stream also has likes and deletions, which are no posts.
    is_blueskys = any(isinstance(each, dict) for each in found) or {"did", "time_us", "kind"} <= value.keys()
    return found if is_blueskys else None


def _in_thread(thread: Row) -> Iterator[Row]:
    """The post, those that it answers, and all replies."""
    waiting = [thread]
    while waiting:
        yield (item := waiting.pop())
        waiting += reversed(objects_at(item, "replies"))
        waiting += [item["parent"]] if isinstance(item.get("parent"), dict) else []


def _post(entry: Row) -> Iterator[Row | LeftOut]:
    item = next((each for each in (entry.get("post"), dig(entry, "value.post")) if isinstance(each, dict)), entry)
    records = (dig(item, path) for path in ("value", "record", "commit.record"))
    if not (record := next((each for each in records if dig(each, "$type") == _POST), None)):
        yield LeftOut("likes, deleted or blocked posts and other records")
        return
    uri = text_at(item, "uri") or f"at://{text_at(item, 'did')}/{_POST}/{text_at(item, 'commit.rkey')}"
    author = uri.removeprefix("at://").partition("/")[0]
    shown = [text_at(image, "fullsize") for image in objects_at(item, *_PHOTOS)]
    blobs = [text_at(image, "image.ref.$link") for image in objects_at(record, *_PHOTOS)]
    if dig(record, "embed.video") or dig(record, "embed.media.video"):
        yield REMOTE_VIDEO
    yield {
        "id": uri,
        "text": text_at(record, "text"),
        "image": shown or [_IMAGE_URL.format(author=author, blob=blob) for blob in blobs if blob],
        "posted_at": record.get("createdAt"),
        "language": text_at(record, "langs.0").partition("-")[0],
        "user_id": author,
    }
