"""The failures that cost a post some of its evidence, or its verdict."""

from collections.abc import Collection

from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import Workspace

# One row for each post, stage and reason, with the first item that failed so. A step that still
# ended has only left something out, and its detail is the `remedy`.
PROBLEMS = """
    SELECT post_id, stage, reason, count(DISTINCT item_id) AS failures, min(item_id) AS item_id,
        bool_or(retryable) AS retryable, min(remedy) AS remedy FROM (
        SELECT post_id, failures.stage, reason, item_id, retryable, if(status = 'failed', NULL, detail) AS remedy
        FROM failures JOIN planned USING (key) JOIN (SELECT key, status FROM outcomes) USING (key)
        UNION ALL SELECT item_id, stage, reason, item_id, retryable, NULL FROM failures WHERE stage = 'verdicts'
    ) GROUP BY ALL ORDER BY ALL"""


def problems_of(workspace: Workspace, post_ids: Collection[str]) -> list[Row]:
    query = f"FROM ({PROBLEMS}) SEMI JOIN asked USING (post_id) ORDER BY ALL"
    return list(workspace.query(query, asked=string_table(post_id=post_ids)).to_pylist())


def problem_line(problem: Row) -> str:
    """Such as `timeout: fetch failed for https://a.example/story and 2 more`."""
    if problem["remedy"]:
        return f"{problem['reason']}: {problem['remedy']}"
    item = problem["item_id"].removeprefix(f"{problem['post_id']} ")
    subject = "" if item == problem["post_id"] else f" for {item}"
    others = f" and {problem['failures'] - 1:,} more" if problem["failures"] > 1 else ""
    return f"{problem['reason']}: {problem['stage']} failed{subject}{others}"
