"""Posts joined to their excerpts and sources."""

from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import Workspace

MAX_ARTICLE_CHARS = 40_000

_WITH_TEXT = "FROM excerpts WHERE text IS NOT NULL"
# For each form that evidence can take, the texts that stand for it.
EVIDENCE_TEXTS = {
    "excerpts": f"SELECT post_id, page_id, route, kind, text {_WITH_TEXT} AND kind != 'summary'",
    "summaries": f"SELECT post_id, page_id, route, kind, text {_WITH_TEXT} AND kind = 'summary'",
    "articles": f"""
        SELECT post_id, page_id, route, found.kind, left(pages.text, {MAX_ARTICLE_CHARS}) AS text
        FROM (SELECT post_id, page_id, route, min(kind) AS kind {_WITH_TEXT} AND kind != 'summary' GROUP BY ALL)
        AS found JOIN pages USING (page_id)""",
}

_EXCERPTS = """
    SELECT post_id, page_id, excerpts.text, excerpts.kind, list(route ORDER BY route DESC) AS routes,
        title, coalesce(url, imported_from) AS source, published_at
    FROM excerpts LEFT JOIN pages USING (page_id) WHERE excerpts.text IS NOT NULL
    GROUP BY ALL ORDER BY published_at NULLS LAST, page_id"""


def posts_with_evidence(workspace: Workspace) -> list[Row]:
    columns = ["post_id", "text", "posted_at", "label"]
    posts = {post["post_id"]: {**post, "excerpts": []} for post in workspace.current("posts", columns).to_pylist()}
    for excerpt in workspace.query(_EXCERPTS).to_pylist():
        if post := posts.get(excerpt.pop("post_id")):
            post["excerpts"].append(excerpt)
    return list(posts.values())
