"""What is known of a post beside any model's answer: its review, its facts, its problems and the stages' columns."""

from collections.abc import Sequence

from xpose_ray.assessing.by_hand import search_links
from xpose_ray.assessing.facts import FACT_ORDER, FACTS
from xpose_ray.assessing.problems import problem_line, problems_of
from xpose_ray.common.clip_frames import SPEECH_IS_NOT_READ, has_clip
from xpose_ray.engine.stage import grouped
from xpose_ray.evidence.stages import STAGES
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.units import Row

STAGE_COLUMNS = {name: (stage, sql) for stage, declared in STAGES.items() for name, sql in declared.columns.items()}
_NO_REVIEW = dict.fromkeys(("review", "reviewer_verdict", "reviewer_note", "reviewer"))
_REVIEWS = """
    SELECT post_id, nullif(concat_ws(': ', verdict, note), '') AS review, verdict AS reviewer_verdict,
        note AS reviewer_note, reviewer FROM latest_reviews"""


def reports_of(workspace: Workspace, post_ids: Sequence[str]) -> dict[str, Row]:
    """By post id. A stage's columns are there only if it is part of the workspace's build."""
    failures = grouped(problems_of(workspace, post_ids), "post_id")
    reviews = {row.pop("post_id"): row for row in _about(workspace, post_ids, _REVIEWS)}
    facts = grouped(_about(workspace, post_ids, FACTS, f"ORDER BY {FACT_ORDER}"), "post_id")
    posts = {
        row["post_id"]: row for row in _about(workspace, post_ids, "SELECT post_id, text, image_sources FROM posts")
    }
    of_stages = {
        name: {row["post_id"]: [*row.values()][1] for row in _about(workspace, post_ids, sql)}
        for name, (stage, sql) in STAGE_COLUMNS.items()
        if stage in workspace.manifest.plan_digests
    }
    reports = {}
    for post_id in post_ids:
        post, columns = posts.get(post_id, {}), {name: values.get(post_id) for name, values in of_stages.items()}
        images, words = post.get("image_sources") or (), f"{post.get('text') or ''} {columns.get('image_text') or ''}"
        unheard = [f"speech_not_read: {SPEECH_IS_NOT_READ}"] * has_clip(images)
        reports[post_id] = {
            "facts": facts[post_id],
            "problems": [*unheard, *map(problem_line, failures[post_id])],
            **reviews.get(post_id, _NO_REVIEW),
            **columns,
            "search_links": search_links(columns.get("finding"), words, images),
        }
    return reports


def _about(workspace: Workspace, post_ids: Sequence[str], sql: str, order: str = "") -> list[Row]:
    query = f"FROM ({sql}) SEMI JOIN asked USING (post_id) {order}"
    return list(workspace.query(query, asked=string_table(post_id=post_ids)).to_pylist())
