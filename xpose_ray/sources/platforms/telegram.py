"""Telegram Desktop's export of a chat, or of a whole account."""

from collections.abc import Iterable

from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.nested import objects_at, text_at
from xpose_ray.workspace.units import Row

# Each chat counts its messages from 1. This column tells apart those of two chats.
CHAT = "telegram_chat"


def posts(value: Row, file: File) -> Iterable[Row] | None:
    if _is_chat(value):
        return _messages(value)
    if chats := list(filter(_is_chat, objects_at(value, "chats.list"))):
        return (post | {"id": f"{post[CHAT]}-{post['id']}"} for chat in chats for post in _messages(chat))
    return None


def _is_chat(value: Row) -> bool:
    return isinstance(value.get("messages"), list) and {"type", "id"} <= value.keys()


def _messages(chat: Row) -> Iterable[Row]:
    for message in objects_at(chat, "messages"):
        if message.get("type") == "service":
            continue
        pieces = message["text"] if isinstance(message.get("text"), list) else [message.get("text")]
        is_image_file = text_at(message, "mime_type").startswith("image/") and message.get("media_type") != "sticker"
        yield {
            "id": message.get("id"),
            "text": "".join(piece if isinstance(piece, str) else text_at(piece, "text") for piece in pieces),
            "image": text_at(message, "photo", *["file"] * is_image_file),
            # `date` is the clock time of whoever made the export, and is all that exports before 2022 have.
            "posted_at": message.get("date_unixtime") or message.get("date"),
            "author": message.get("from"),
            "forwarded_from": message.get("forwarded_from"),
            CHAT: chat["id"],
        }
