"""The replies that a detector may see, as the columns of a thread."""

import json
import math
from collections.abc import Sequence

import pyarrow as pa

from xpose_ray.config.experiments import DataSettings
from xpose_ray.datasets.words import hashed, hashed_words, marks
from xpose_ray.engine.stage import grouped
from xpose_ray.sources.replies import USER_COLUMNS
from xpose_ray.sources.tabular.cells import as_text
from xpose_ray.sources.tabular.columns import plain_name
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.units import Row

NUMBERS = pa.list_(pa.int32())
THREAD_SCHEMA = pa.schema(
    {"words": pa.list_(NUMBERS)} | dict.fromkeys(("parents", "depths", "users", "counts"), NUMBERS)
)

_CHOSEN = "FROM replies SEMI JOIN chosen USING (post_id)"
_SUMMARIES = f"""
    SELECT post_id, count(*) AS replies, max(posted_at) AS latest_at, sum(length(text)) AS characters,
        sha256(string_agg(concat_ws(chr(31), reply_id, parent_id, user_id, epoch_us(posted_at), text), chr(30)
            ORDER BY reply_id)) AS digest
    {_CHOSEN} GROUP BY post_id"""


def reply_summaries(workspace: Workspace, posts: Sequence[Row]) -> dict[str, Row]:
    """For each post that has replies: their number, their `characters`, a `digest`, and the time `latest_at`."""
    return {row["post_id"]: row for row in workspace.query(_SUMMARIES, chosen=_ids(posts)).to_pylist()}


def read_replies(workspace: Workspace, posts: Sequence[Row]) -> dict[str, list[Row]]:
    """Each post's, parents before their replies, with the time as `epoch_s`, which is far quicker to read."""
    columns = "post_id, reply_id, parent_id, user_id, text, epoch(posted_at) AS epoch_s"
    query = f"SELECT {columns} {_CHOSEN} ORDER BY depth, reply_id"
    return grouped(workspace.query(query, chosen=_ids(posts)).to_pylist(), "post_id")


def author(post: Row) -> str | None:
    """From a column of the user's, named as a reply's user may be."""
    cells = {plain_name(name): value for name, value in json.loads(post["extra"] or "{}").items()}
    found = (cells.get(plain_name(name)) for name in USER_COLUMNS)
    return next((as_text(value) for value in found if isinstance(value, str | int | float) and value != ""), None)


def thread(post: Row, replies: Sequence[Row], settings: DataSettings) -> Row:
    """A row of THREAD_SCHEMA. A reply whose parent is left out hangs from its nearest ancestor that is not."""
    in_time = [reply for reply in replies if _in_time(reply, post, settings.replies_within_minutes)]
    kept = sorted(in_time, key=lambda reply: reply["epoch_s"] or math.inf)[: settings.max_replies]
    places = {reply["reply_id"]: place for place, reply in enumerate(kept, 1)}
    parents, depths = [-1] * (len(kept) + 1), [0] * (len(kept) + 1)
    stands_for: dict[str | None, int] = {None: 0}
    for reply in replies:
        above = stands_for[reply["parent_id"]]
        if place := places.get(reply["reply_id"]):
            parents[place], depths[place] = above, depths[above] + 1
        stands_for[reply["reply_id"]] = place or above
    return {
        "words": [hashed_words(node["text"]) for node in (post, *kept)],
        "parents": parents,
        "depths": depths,
        "users": [hashed(author(post)), *(hashed(reply["user_id"]) for reply in kept)],
        "counts": [len(in_time), *marks(post["text"])],
    }


def _in_time(reply: Row, post: Row, minutes: float | None) -> bool:
    """A reply that is dated before its post has a wrong clock or zone, and so could be from any time."""
    if minutes is None:
        return True
    dated = reply["epoch_s"] and post["posted_at"]
    return bool(minutes and dated and 0 <= reply["epoch_s"] - post["posted_at"].timestamp() <= 60 * minutes)


def _ids(posts: Sequence[Row]) -> pa.Table:
    return string_table(post_id=[post["post_id"] for post in posts])
