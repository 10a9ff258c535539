"""The workspace as a whole: how far its posts came, what failed, what it cost, and how its models scored."""

from collections import Counter, defaultdict
from typing import Any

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
        arg_min(detail, item_id) AS detail,
        reason IN (SELECT reason FROM problems SEMI JOIN posts USING (post_id)) AS has_posts
    FROM failures GROUP BY ALL ORDER BY count DESC, stage, reason"""


def summarise(snapshot: Snapshot) -> dict[str, Any]:
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for row in snapshot.rows("FROM tally ORDER BY ALL"):
        statuses[row["stage"]][row["status"]] += row["units"]
        if row["reason"]:
            reasons[row["stage"]][row["reason"]] += row["units"]
    stages = [stage for stage in dict.fromkeys([*TITLES, *statuses]) if stage in statuses]
    return {
        "counts": snapshot.one(_COUNTS),
        "stages": [(stage, statuses[stage], reasons[stage].most_common()) for stage in stages],
        "verdicts": snapshot.rows(
            """SELECT verdict, reason, reason = 'no_evidence' AND sources > 0 AS has_quotes, count(*) AS posts,
                avg(probability) AS probability
            FROM queue WHERE verdict IS NOT NULL GROUP BY ALL ORDER BY posts DESC, verdict, reason, has_quotes"""
        ),
        "failures": snapshot.rows(_FAILURES),
        "spending": snapshot.rows("FROM spending ORDER BY usd DESC, provider"),
    }


def plots(store: Store) -> list[str]:
    """The evaluations' plots, by their paths under `reports/`."""
    files = [file.path for file in store.entries("reports", recursive=True) if file.is_file and file.extension == "png"]
    return sorted(file.removeprefix(f"{store.path('reports')}/") for file in files)
