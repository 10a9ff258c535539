"""Arranges a post's replies as a tree and stores them, whichever format they were read from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from xpose_ray.errors import ItemError
from xpose_ray.sources.importer import Importer
from xpose_ray.workspace.units import Row

TREES = "reply trees"
REPLIES_SHOWN = 5
_UNDATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Reply:
    reply_id: str
    parent_id: str | None
    """As the source names it; None for a reply to the post itself."""
    text: str | None = None
    """None for a reply that is known only by its id."""
    user_id: str | None = None
    posted_at: datetime | None = None
    extra: str | None = None
    imported_from: str | None = None


class Cycle(Exception):
    def __init__(self, reply_ids: Sequence[str]) -> None:
        chain = [*reply_ids[:REPLIES_SHOWN], *["..."] * (len(reply_ids) > REPLIES_SHOWN), reply_ids[0]]
        super().__init__(f"the replies' parents form a cycle: {' -> '.join(chain)}")
        self.reply_ids = reply_ids


def tree_rows(post_id: str, replies: Mapping[str, Reply]) -> list[Row]:
    """Level by level, each reply's children by time. One whose parent is missing hangs from the post.

    Raises Cycle.
    """
    children: dict[str | None, list[Reply]] = defaultdict(list)
    for reply in sorted(replies.values(), key=lambda reply: (reply.posted_at or _UNDATED, reply.reply_id)):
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
        ItemError(
            "reply_parent_missing", f"{row['reply_id']} hangs from the post; its parent is {row['missing_parent_id']}"
        )
        for row in rows
        if row["missing_parent_id"]
    ]
    importer.add(TREES, post_id, [*errors, *orphans], replies=rows)


def _row(post_id: str, reply: Reply, depth: int) -> Row:
    return {
        "post_id": post_id,
        "reply_id": reply.reply_id,
        "parent_id": reply.parent_id if depth > 1 else None,
        "missing_parent_id": reply.parent_id if depth == 1 else None,
        "depth": depth,
        "user_id": reply.user_id,
        "text": reply.text,
        "posted_at": reply.posted_at,
        "extra": reply.extra,
        "imported_from": reply.imported_from,
    }


def _cycle_above(reply_id: str, replies: Mapping[str, Reply]) -> list[str]:
    places: dict[str, int] = {}
    while reply_id not in places:
        places[reply_id] = len(places)
        reply_id = str(replies[reply_id].parent_id)
    return list(places)[places[reply_id] :]
