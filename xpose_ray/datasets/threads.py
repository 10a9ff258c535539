"""The replies that a detector may see, as the columns of a thread.

Words and users are hashes, so that a model needs no vocabulary. Saved models depend on every value given here.
"""

import json
import math
import unicodedata
import zlib
from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa
import regex

from xpose_ray.config.experiments import DataSettings
from xpose_ray.datasets.labelled_set import rows_among
from xpose_ray.detectors.inputs import NOTHING
from xpose_ray.engine.stage import grouped
from xpose_ray.sources.replies import USER_COLUMNS
from xpose_ray.sources.tabular.cells import as_text
from xpose_ray.sources.tabular.columns import plain_name
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

MAX_WORDS = 200
NUMBERS = pa.list_(pa.int32())
THREAD_SCHEMA = pa.schema(
    {"words": pa.list_(NUMBERS)} | dict.fromkeys(("parents", "depths", "users", "counts"), NUMBERS)
)

_UNSPACED = r"\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LINK = regex.compile(r"https?://[!-~]+")
_MENTION = regex.compile(r"(?<![a-z0-9])@[\w-]+")
_HASHTAG = regex.compile(r"#[^#\s]+#?")
# Unlike a search, a detector needs the question marks and emoji: they are how replies show doubt.
_WORD = regex.compile(rf"[\w--[{_UNSPACED}]]+|\S", regex.V1)
# No text has these after folding, so they cannot be mistaken for its words.
_A_LINK, _A_MENTION = " LINK ", " MENTION "

_SUMMARIES = """
    SELECT post_id, count(*) AS replies, max(posted_at) AS latest_at, sum(length(text)) AS characters,
        sha256(string_agg(concat_ws(chr(31), reply_id, parent_id, user_id, epoch_us(posted_at), text), chr(30)
            ORDER BY reply_id)) AS digest
    FROM replies {among} GROUP BY post_id"""
_REPLIES = """
    SELECT post_id, reply_id, parent_id, user_id, text, epoch(posted_at) AS epoch_s
    FROM replies {among} ORDER BY depth, reply_id"""


def reply_summaries(workspace: Workspace, posts: Sequence[Row]) -> dict[str, Row]:
    """For each post that has replies: their number, their `characters`, a `digest`, and the time `latest_at`."""
    return {row["post_id"]: row for row in rows_among(workspace, _SUMMARIES, [post["post_id"] for post in posts])}


def read_replies(workspace: Workspace, posts: Sequence[Row]) -> dict[str, list[Row]]:
    """Each post's, parents before their replies, with the time as `epoch_s`, which is far quicker to read."""
    return grouped(rows_among(workspace, _REPLIES, [post["post_id"] for post in posts]), "post_id")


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


@lru_cache(maxsize=1 << 17)
def hashed(name: str | None) -> int:
    return zlib.crc32(name.encode()) % (2**31 - 1) + 1 if name else NOTHING


def words(text: str) -> list[str]:
    """In lower case. Each sign, and each character of a script without spaces, is a word; all links are one word."""
    return _WORD.findall(_MENTION.sub(_A_MENTION, _LINK.sub(_A_LINK, _folded(text))))[:MAX_WORDS]


def hashed_words(text: str | None) -> list[int]:
    return list(map(hashed, words(text or ""))) or [NOTHING]


def marks(text: str) -> list[int]:
    """How many hashtags, mentions and links it has."""
    rest, links = _LINK.subn(" ", _folded(text))
    return [len(_HASHTAG.findall(rest)), len(_MENTION.findall(rest)), links]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
