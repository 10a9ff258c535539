"""Arranges a post's replies as a tree and stores them, whichever format they were read from."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from xpose_ray.errors import ItemError
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import UNDATED, Post, add_posts
from xpose_ray.workspace.units import Row

REPLIES_SHOWN = 5


class Reply(NamedTuple):
    reply_id: str
    parent_id: str | None
    """As the source names it; None for a reply to the post itself."""
    text: str | None = None
    """None for a reply that is known only by its id."""
    user_id: str | None = None
    posted_at: datetime | None = None
    extra: str | None = None
    imported_from: str | None = None


class Thread(NamedTuple):
    post: Post
    replies: Mapping[str, Reply]
    errors: Sequence[ItemError] = ()


class Cycle(Exception):
    def __init__(self, reply_ids: Sequence[str]) -> None:
        chain = [*reply_ids[:REPLIES_SHOWN], *["..."] * (len(reply_ids) > REPLIES_SHOWN), reply_ids[0]]
        super().__init__(f"the replies' parents form a cycle: {' -> '.join(chain)}")
        self.reply_ids = reply_ids


def tree_rows(post_id: str, replies: Mapping[str, Reply]) -> list[Row]:
    """Level by level, each reply's children by time. One whose parent is missing hangs from the post. Raises Cycle."""
    children: dict[str | None, list[Reply]] = defaultdict(list)
    for reply in sorted(replies.values(), key=lambda reply: (reply.posted_at or UNDATED, reply.reply_id)):
        children[reply.parent_id if reply.parent_id in replies else None].append(reply)
    rows: list[Row] = []
    level, depth = children[None], 1
    while level:
        rows += [_row(post_id, reply, depth) for reply in level]
        level, depth = [child for reply in level for child in children.get(reply.reply_id, ())], depth + 1
    if unreached := replies.keys() - {row["reply_id"] for row in rows}:
        raise Cycle(_cycle_above(min(unreached), replies))
    return rows


def add_tree(importer: Importer, post_id: str, replies: Mapping[str, Reply], errors: Sequence[ItemError] = ()) -> None:
    """Takes the place of the post's earlier replies. A tree with a cycle is a counted failure, and is left out."""
    try:
        rows = tree_rows(post_id, replies)
    except Cycle as cycle:
        rows, errors = [], [*errors, ItemError("reply_cycle", str(cycle))]
    orphans = [
        ItemError("reply_parent_missing", f"{row['reply_id']} hangs from the post; its parent is {parent}")
        for row in rows
        if (parent := row["missing_parent_id"])
    ]
    importer.add("reply trees", post_id, [*errors, *orphans], replies=rows)


def add_threads(importer: Importer, threads: Collection[Thread], folder: File, origin: str) -> None:
    add_posts(importer, [thread.post for thread in threads], folder, origin)
    for post, replies, errors in threads:
        add_tree(importer, post.post_id, replies, errors)


def _row(post_id: str, reply: Reply, depth: int) -> Row:
    parent, missing = (reply.parent_id, None) if depth > 1 else (None, reply.parent_id)
    return reply._asdict() | {"post_id": post_id, "parent_id": parent, "missing_parent_id": missing, "depth": depth}


def _cycle_above(reply_id: str, replies: Mapping[str, Reply]) -> list[str]:
    places: dict[str, int] = {}
    while reply_id not in places:
        places[reply_id] = len(places)
        reply_id = str(replies[reply_id].parent_id)
    return list(places)[places[reply_id] :]
