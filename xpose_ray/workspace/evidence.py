"""Posts joined to their excerpts and sources."""

from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import Workspace

_EXCERPTS = """
    SELECT post_id, page_id, excerpts.text, excerpts.kind, list(route ORDER BY route DESC) AS routes,
        title, coalesce(url, imported_from) AS source, published_at
    FROM excerpts LEFT JOIN pages USING (page_id)
    GROUP BY ALL ORDER BY published_at NULLS LAST, page_id"""


def posts_with_evidence(workspace: Workspace) -> list[Row]:
    columns = ["post_id", "text", "posted_at", "label"]
    posts = {post["post_id"]: {**post, "excerpts": []} for post in workspace.current("posts", columns).to_pylist()}
    for excerpt in workspace.query(_EXCERPTS).to_pylist():
        if post := posts.get(excerpt.pop("post_id")):
            post["excerpts"].append(excerpt)
    return list(posts.values())
