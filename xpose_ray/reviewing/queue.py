"""The posts in order of risk, filtered, with near duplicates beside the riskiest of them."""

import math
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from xpose_ray.reviewing.snapshot import FOLDED, Snapshot
from xpose_ray.workspace.units import Row

GROUPS_PER_PAGE = 30
SHOWN_PER_GROUP = 3
MAX_SEARCH_WORDS = 12
NO_VERDICT = "(none)"

_REVIEW_STATES = {None: "true", "no": "reviewed IS NULL", "yes": "reviewed IS NOT NULL", "noted": "note IS NOT NULL"}
_WITH_REVIEWS = """queue LEFT JOIN (SELECT post_id, content_id, verdict AS reviewed, note FROM standings)
    USING (post_id, content_id)"""


class Filters(BaseModel):
    q: str = ""
    verdict: str | None = None
    language: str | None = None
    since: date | None = None
    until: date | None = None
    reviewed: Literal["no", "yes", "noted"] | None = None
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


def queue_page(snapshot: Snapshot, standings: pa.Table, filters: Filters) -> QueuePage:
    matches, values = _matches(filters)
    # A page beyond the end is the last one, as happens when its last post has just been reviewed.
    query = f"""
        WITH matches AS MATERIALIZED (SELECT rank, lead FROM ({matches}) WHERE wanted),
        sizes AS MATERIALIZED (SELECT lead, count(*) AS size FROM matches GROUP BY lead),
        totals AS (SELECT count(*) AS groups, sum(size)::BIGINT AS posts FROM sizes),
        shown AS (
            SELECT lead, size, groups, posts FROM sizes, totals
            QUALIFY (row_number() OVER (ORDER BY lead) - 1) // {GROUPS_PER_PAGE}
                = least($page - 1, (groups - 1) // {GROUPS_PER_PAGE}))
        FROM matches JOIN shown USING (lead)
        QUALIFY row_number() OVER (PARTITION BY lead ORDER BY rank) <= {SHOWN_PER_GROUP} ORDER BY lead, rank"""
    found = snapshot.rows(query, standings=standings, page=filters.page, **values)
    if not found:
        return QueuePage([], 0, 1, 1)
    ranks = ", ".join(str(row["rank"]) for row in found)
    query = f"SELECT * EXCLUDE (words) FROM {_WITH_REVIEWS} WHERE rank IN ({ranks})"
    posts = {post["rank"]: post for post in snapshot.rows(query, standings=standings)}
    groups = [[row | posts[row["rank"]] for row in rows] for _, rows in groupby(found, lambda row: row["lead"])]
    pages = math.ceil(found[0]["groups"] / GROUPS_PER_PAGE)
    return QueuePage(groups, found[0]["posts"], min(filters.page, pages), pages)


def neighbours(snapshot: Snapshot, standings: pa.Table, filters: Filters, rank: int) -> Row:
    """The ids `before` and `after` a post, with its `place` among the `posts`. It counts even if it is filtered out."""
    matches, values = _matches(filters, including=rank)
    query = f"""
        WITH matches AS MATERIALIZED (SELECT rank, (lead << 32) + rank AS turn FROM ({matches}) WHERE wanted),
        around AS (
            SELECT arg_max(rank, turn) FILTER (turn < own) AS earlier, count(*) FILTER (turn <= own) AS place,
                arg_min(rank, turn) FILTER (turn > own) AS later, count(*) AS posts
            FROM matches, (SELECT turn AS own FROM matches WHERE rank = {rank}))
        SELECT place, posts, (SELECT post_id FROM queue WHERE rank = earlier) AS before,
            (SELECT post_id FROM queue WHERE rank = later) AS after FROM around"""
    return snapshot.one(query, standings=standings, **values)


def progress(snapshot: Snapshot, standings: pa.Table) -> Row:
    query = f"SELECT count(*) AS posts, count(reviewed) AS reviewed, count(verdict) AS judged FROM {_WITH_REVIEWS}"
    return snapshot.one(query, standings=standings)


def reviewed_posts(snapshot: Snapshot, standings: pa.Table) -> list[str]:
    query = f"SELECT post_id FROM {_WITH_REVIEWS} WHERE reviewed IS NOT NULL ORDER BY rank"
    return [row["post_id"] for row in snapshot.rows(query, standings=standings)]


def near_duplicates(snapshot: Snapshot, standings: pa.Table, post: Row, limit: int) -> list[Row]:
    query = f"""SELECT * EXCLUDE (words), count(*) OVER () AS others FROM {_WITH_REVIEWS}
        WHERE story = $story AND rank != $rank ORDER BY rank LIMIT {limit}"""
    return snapshot.rows(query, standings=standings, story=post["story"], rank=post["rank"])


def _matches(filters: Filters, including: int = 0) -> tuple[str, dict[str, Any]]:
    """SQL for the posts' `rank`, their group's (`lead`), and whether their review state is `wanted`.

    That state has no part in `lead`, so reviewing one post moves no other.
    """
    tests = {
        "verdict": f"coalesce(verdict, '{NO_VERDICT}') = $verdict",
        "language": "language = $language",
        "since": "day >= $since",
        "until": "day <= $until",
        "story": "story = $story",
    }
    values = {name: value for name in tests if (value := getattr(filters, name)) is not None}
    conditions = [tests[name] for name in values]
    for number, word in enumerate(filters.q.split()[:MAX_SEARCH_WORDS]):
        values[f"word{number}"] = word
        folded = FOLDED.format(f"$word{number}")
        conditions.append(f"(contains(words, {folded}) OR contains({FOLDED.format('note')}, {folded}))")
    lead = "rank" if filters.story else "min(rank) OVER (PARTITION BY story)"
    query = f"""SELECT rank, {lead} AS lead, {_REVIEW_STATES[filters.reviewed]} OR rank = {including} AS wanted
        FROM {_WITH_REVIEWS} WHERE ({" AND ".join(conditions) or "true"}) OR rank = {including}"""
    return query, values
