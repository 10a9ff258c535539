"""The downloads of Facebook and Instagram: messages and posts."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.tabular.json_rows import objects_at, text_at
from xpose_ray.workspace.units import Row

_MAX_DEPTH = 5
_NOT_FACEBOOKS = {"id", "text", "message", "content", "caption", "body", "claim"}


def posts(value: Row, file: File) -> Iterable[Row] | None:
    if {"participants", "messages"} <= value.keys():
        return (
            _post(text_at(each, "content"), each.get("timestamp_ms"), _sent_media(each), file)
            | {"author": _mended(text_at(each, "sender_name"))}
            for each in objects_at(value, "messages")
        )
    media = objects_at(value, "media")
    if media and {"uri", "creation_timestamp"} <= media[0].keys():
        time = value.get("creation_timestamp") or media[0]["creation_timestamp"]
        return [_post(text_at(value, "title", "media.0.title"), time, media, file)]
    is_facebooks = isinstance(value.get("data", value.get("attachments")), list) and not value.keys() & _NOT_FACEBOOKS
    if is_facebooks and isinstance(value.get("timestamp"), int):
        attached = [each for group in objects_at(value, "attachments") for each in objects_at(group, "data")]
        media = [each["media"] for each in attached if isinstance(each.get("media"), dict)]
        texts = [text_at(each, "post") for each in objects_at(value, "data")]
        texts += [text_at(each, "description") for each in media]
        return [_post(next(filter(None, texts), ""), value["timestamp"], media, file)]
    return None


def _sent_media(message: Row) -> list[Row]:
    return [each for kind in ("photos", "videos", "gifs") for each in objects_at(message, kind)]


def _post(text: str, time: object, media: Sequence[Row], file: File) -> Row:
    paths = [_mended(text_at(each, "uri")) for each in media]
    images = [_from_the_top(path, file) for path in paths if path]
    return {"text": _mended(text), "image": images, "posted_at": time}


def _mended(text: str) -> str:
    """Meta writes each byte of UTF-8 as a character of its own."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _from_the_top(path: str, file: File) -> str:
    """A path counts from the download's top folder, which is some way above the file, unless that was moved."""
    steps = path.split("/")
    places = [*("../" * up + path for up in range(_MAX_DEPTH + 1)), "/".join(steps[-2:])]
    return path if is_url(path) else next((place for place in places if (file.parent / place).is_file()), path)
