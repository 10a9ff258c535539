"""The workspace as a whole: its findings and verdicts, what failed, what it cost, and how far its posts came."""

from typing import Any

import pyarrow as pa

from xpose_ray.reviewing.queue import WITH_REVIEWS
from xpose_ray.reviewing.snapshot import Snapshot
from xpose_ray.reviewing.wording import TITLES
from xpose_ray.workspace.store import Store

_COUNTS = """
    SELECT (SELECT count(*) FROM posts) AS posts, (SELECT count(*) FROM posts WHERE unfinished) AS unfinished,
        (SELECT count(DISTINCT post_id) FROM hits) AS with_hits, (SELECT count(*) FROM hits) AS hits,
        (SELECT count(*) FROM queue WHERE sources > 0) AS with_quotes, (SELECT count(*) FROM quotes) AS excerpts,
        (SELECT count(*) FROM claims) AS claims, (FROM page_count) AS pages,
        (SELECT min(posted_at) FROM posts) AS first_post, (SELECT max(posted_at) FROM posts) AS last_post,
        (SELECT count(*) FROM posts WHERE posted_at IS NULL) AS undated"""
_FAILURES = """
    SELECT stage, reason, count(*) AS count, count(*) FILTER (retryable) AS retryable, min(item_id) AS item_id,
        arg_min(detail, item_id) AS detail FROM failures GROUP BY ALL ORDER BY count DESC, stage, reason"""


def summarise(snapshot: Snapshot, standings: pa.Table) -> dict[str, Any]:
    def posts_by(column: str) -> dict[str | None, int]:
        query = f"SELECT {column} AS name, count(*) AS posts FROM {WITH_REVIEWS} GROUP BY ALL ORDER BY posts DESC, name"
        return {row["name"]: row["posts"] for row in snapshot.rows(query, standings=standings)}

    tally = {row["stage"]: row for row in snapshot.rows("FROM tally ORDER BY stage")}
    return {
        "counts": snapshot.one(_COUNTS),
        "stages": [tally[stage] for stage in TITLES | tally if stage in tally],
        "posts_by": {column: posts_by(column) for column in ("finding", "reviewed", "reviewer", "verdict")},
        "failures": snapshot.rows(_FAILURES),
        "spending": snapshot.rows("FROM spending ORDER BY usd DESC, provider"),
    }


def plots(store: Store) -> list[str]:
    """The evaluations' plots, by their paths under `reports/`."""
    files = [file.path for file in store.entries("reports", recursive=True) if file.is_file and file.extension == "png"]
    return sorted(file.removeprefix(f"{store.path('reports')}/") for file in files)
