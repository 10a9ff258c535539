"""Telegram Desktop's export of a chat, or of a whole account."""

from collections.abc import Iterable, Iterator

from xpose_ray.common.dates import read_time
from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.columns import LeftOut
from xpose_ray.sources.tabular.json_rows import objects_at, text_at
from xpose_ray.workspace.units import Row

# Each chat counts its messages from 1. This column tells apart those of two chats.
CHAT = "telegram_chat"
MAX_ALBUM_ITEMS, MAX_ALBUM_STEP_S = 10, 1


def posts(value: Row, file: File) -> Iterable[Row | LeftOut] | None:
    if _is_chat(value):
        return _posts(value)
    if chats := list(filter(_is_chat, objects_at(value, "chats.list") + objects_at(value, "left_chats.list"))):
        return (post for chat in chats for post in _posts(chat, is_one_of_many=True))
    return None


def _is_chat(value: Row) -> bool:
    return isinstance(value.get("messages"), list) and {"type", "id"} <= value.keys()


def _posts(chat: Row, is_one_of_many: bool = False) -> Iterator[Row | LeftOut]:
    albums: list[list[Row]] = []
    for message in objects_at(chat, "messages"):
        if message.get("type") == "service":
            yield LeftOut("system messages")
            continue
        if message.get("file") and not _media(message):
            yield LeftOut("attachments that are no photo or video")
        if albums and _continues(albums[-1], message):
            albums[-1].append(message)
        else:
            albums.append([message])
    for album in albums:
        first = album[0]
        yield {
            "id": f"{chat['id']}-{first.get('id')}" if is_one_of_many else first.get("id"),
            "text": "".join(map(_text, album)),
            "image": list(map(_media, album)),
            # `date` is the clock time of whoever made the export, and is all that exports before 2022 have.
            "posted_at": first.get("date_unixtime") or first.get("date"),
            "author": first.get("from"),
            "forwarded_from": first.get("forwarded_from"),
            CHAT: chat["id"],
        }


def _continues(album: list[Row], message: Row) -> bool:
    """The export does not mark an album. It is a run of photos and videos that were sent at once, with one caption."""
    last = album[-1]
    if not (_media(last) and _media(message)) or (_text(message) and any(map(_text, album))):
        return False
    before, now = (read_time(each.get("date")) for each in (last, message))
    return (
        len(album) < MAX_ALBUM_ITEMS
        and all(last.get(name) == message.get(name) for name in ("from_id", "from", "forwarded_from"))
        and bool(before and now and abs((now - before).total_seconds()) <= MAX_ALBUM_STEP_S)
    )


def _text(message: Row) -> str:
    pieces = message["text"] if isinstance(message.get("text"), list) else [message.get("text")]
    return "".join(piece if isinstance(piece, str) else text_at(piece, "text") for piece in pieces)


def _media(message: Row) -> str:
    is_seen = text_at(message, "mime_type").startswith(("image/", "video/")) and message.get("media_type") != "sticker"
    return text_at(message, "photo", *["file"] * is_seen)
