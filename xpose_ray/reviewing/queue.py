"""The posts in order of risk, filtered, with near duplicates beside the riskiest of them."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from xpose_ray.reviewing.snapshot import FOLDED, Snapshot
from xpose_ray.workspace.units import Row

GROUPS_PER_PAGE = 30
SHOWN_PER_GROUP = 3
POSTS_PER_FLAT_PAGE = 100
MAX_SEARCH_WORDS = 12
NO_VERDICT = "(none)"

_REVIEW_STATES = {None: "true", "no": "reviewed IS NULL", "yes": "reviewed IS NOT NULL", "noted": "note IS NOT NULL"}
WITH_REVIEWS = """queue LEFT JOIN (
    SELECT post_id, content_id, verdict AS reviewed, note, reviewer, model_verdict, reviewed_at FROM standings
    ) USING (post_id, content_id)"""
_PHRASE_OR_WORD = re.compile(r'["“”„«»]([^"“”„«»]+)["“”„«»]|(\S+)')


class Filters(BaseModel):
    q: str = ""
    verdict: str | None = None
    """The answer of the detector or the judge, or else the one that the finding implies."""
    finding: str | None = None
    language: str | None = None
    since: date | None = None
    until: date | None = None
    reviewed: Literal["no", "yes", "noted"] | None = None
    began: datetime | None = None
    """Posts that were reviewed since then still count as not reviewed, so that one can go back to them."""
    review: str | None = None
    """The reviewer's own verdict."""
    reviewer: str | None = None
    failure: str | None = None
    story: str | None = None
    """One group of near duplicates, which are then listed one by one."""
    page: int = Field(default=1, ge=1, le=10**9)

    def as_query(self, **changes: object) -> dict[str, object]:
        values = self.model_dump(mode="json", exclude_defaults=True) | changes
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class QueuePage:
    groups: list[list[Row]]
    """The first few posts of each group. Each has the group's `size`."""
    posts: int
    number: int
    pages: int
    current: int = 0
    """The rank of the post to put in view."""


def queue_page(snapshot: Snapshot, standings: pa.Table, filters: Filters, at: int = 0) -> QueuePage:
    """Given the rank of a post, the page that has it, or that has the next one if it no longer matches."""
    ranks, leads = _in_order(snapshot, standings, filters)
    if not len(ranks):
        return QueuePage([], 0, 1, 1)
    _, starts, sizes = np.unique(leads, return_index=True, return_counts=True)
    pages = math.ceil(len(starts) / GROUPS_PER_PAGE)
    # A page beyond the end is the last one, as happens when its last post has just been reviewed.
    number = min(filters.page, pages)
    if at:
        with_it = ranks if at in ranks else _in_order(snapshot, standings, filters, including=at)[0]
        place = min(int(np.argmax(with_it == at)), len(ranks) - 1)
        group = int(np.searchsorted(starts, place, "right")) - 1
        number = group // GROUPS_PER_PAGE + 1
        at = int(ranks[place if place - starts[group] < SHOWN_PER_GROUP else starts[group]])
    on_page = slice((number - 1) * GROUPS_PER_PAGE, number * GROUPS_PER_PAGE)
    shown = [
        (ranks[start : start + min(size, SHOWN_PER_GROUP)].tolist(), int(size))
        for start, size in zip(starts[on_page], sizes[on_page], strict=True)
    ]
    listed = ", ".join(str(rank) for group, _ in shown for rank in group)
    query = f"SELECT * EXCLUDE (words) FROM {WITH_REVIEWS} WHERE rank IN ({listed})"
    posts = {post["rank"]: post for post in snapshot.rows(query, standings=standings)}
    groups = [[posts[rank] | {"size": size} for rank in group] for group, size in shown]
    return QueuePage(groups, len(ranks), number, pages, at)


def flat_page(snapshot: Snapshot, standings: pa.Table, filters: Filters) -> tuple[list[Row], int, int]:
    """A page of posts with every near duplicate listed, then the number of posts and of pages."""
    ranks, _ = _in_order(snapshot, standings, filters)
    on_page = ranks[(filters.page - 1) * POSTS_PER_FLAT_PAGE :][:POSTS_PER_FLAT_PAGE]
    query = """SELECT queue.* EXCLUDE (words, text), posts.text FROM queue JOIN listed USING (rank)
        JOIN posts USING (post_id) ORDER BY place"""
    posts = snapshot.rows(query, listed=pa.table({"rank": on_page, "place": np.arange(len(on_page))}))
    return posts, len(ranks), math.ceil(len(ranks) / POSTS_PER_FLAT_PAGE)


def neighbours(snapshot: Snapshot, standings: pa.Table, filters: Filters, rank: int) -> Row:
    """The ids `before` and `after` a post, with its `place` among the `posts`. It counts even if it is filtered out."""
    ranks, _ = _in_order(snapshot, standings, filters, including=rank)
    at = int(np.argmax(ranks == rank))
    before, after = (snapshot.ids[ranks[n] - 1].as_py() if 0 <= n < len(ranks) else None for n in (at - 1, at + 1))
    return {"place": at + 1, "posts": len(ranks), "before": before, "after": after}


def progress(snapshot: Snapshot, standings: pa.Table) -> Row:
    query = f"""SELECT count(*) AS posts, count(reviewed) AS reviewed, count(coalesce(verdict, finding)) AS checked,
        list_sort(list_distinct(list(reviewer))) AS reviewers FROM {WITH_REVIEWS}"""
    return snapshot.one(query, standings=standings)


def matching_ids(snapshot: Snapshot, standings: pa.Table, filters: Filters) -> list[str]:
    return list(snapshot.ids.take(_in_order(snapshot, standings, filters)[0] - 1).to_pylist())


def near_duplicates(snapshot: Snapshot, standings: pa.Table, post: Row, limit: int) -> list[Row]:
    query = f"""SELECT * EXCLUDE (words), count(*) OVER () AS others FROM {WITH_REVIEWS}
        WHERE story = $story AND rank != $rank ORDER BY rank LIMIT {limit}"""
    return snapshot.rows(query, standings=standings, story=post["story"], rank=post["rank"])


def _sought(search: str) -> list[str]:
    """Phrases in quotation marks, and words without the punctuation around them."""
    found = _PHRASE_OR_WORD.findall(search)[:MAX_SEARCH_WORDS]
    return [phrase or word.strip("?!.,;:()[]#@'‘’\"“”„«»¿¡？！。，") or word for phrase, word in found]


def _in_order(
    snapshot: Snapshot, standings: pa.Table, filters: Filters, including: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The matching posts' ranks, group by group, and for each the best rank in its group (its lead).

    The review state has no part in the leads, so reviewing one post moves no other.
    """
    tests = {
        "verdict": f"coalesce(verdict, '{NO_VERDICT}') = $verdict",
        "finding": "finding = $finding",
        "language": "language = $language",
        "since": "day >= $since",
        "until": "day <= $until",
        "story": "story = $story",
        "review": "reviewed = $review",
        "reviewer": "reviewer = $reviewer",
        "failure": "post_id IN (SELECT post_id FROM problems WHERE reason = $failure)",
    }
    values = {name: value for name in tests if (value := getattr(filters, name)) is not None}
    conditions = [tests[name] for name in values]
    for number, word in enumerate(_sought(filters.q)):
        values[f"word{number}"] = word
        folded = FOLDED.format(f"$word{number}")
        conditions.append(f"(contains(words, {folded}) OR contains({FOLDED.format('note')}, {folded}))")
    source = WITH_REVIEWS if filters.reviewed or filters.review or filters.reviewer or filters.q else "queue"
    is_wanted = _REVIEW_STATES[filters.reviewed]
    if filters.reviewed == "no" and filters.began:
        values["began"], is_wanted = filters.began, f"{is_wanted} OR reviewed_at >= $began"
    query = f"""SELECT rank, {is_wanted} OR rank = {including} AS wanted
        FROM {source} WHERE ({" AND ".join(conditions) or "true"}) OR rank = {including}"""
    matches = snapshot.table(query, standings=standings, **values)
    ranks, wanted = matches["rank"].to_numpy(), matches["wanted"].to_numpy()

    # As window functions in SQL, this took most of a page's time.
    groups = ranks if filters.story else snapshot.story_numbers[ranks - 1]
    best = np.full(len(snapshot.story_numbers) + 1, np.iinfo(np.int64).max)
    np.minimum.at(best, groups, ranks)
    order = np.sort(((best[groups] << 32) | ranks)[wanted])
    return order & 0xFFFFFFFF, order >> 32
