"""The user's own rows, each with its verdict, its best quotes and the plain facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xpose_ray.checking.columns import TYPES, cells_of, names_beside
from xpose_ray.checking.inputs import Asked
from xpose_ray.stages.base import grouped
from xpose_ray.stages.build import BuildReport
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.facts import FACTS
from xpose_ray.workspace.labels import UNSURE
from xpose_ray.workspace.table_files import write_rows
from xpose_ray.workspace.units import Row

_REVIEWS = """
    SELECT post_id, nullif(concat_ws(': ', verdict, note), '') AS review
    FROM latest_reviews SEMI JOIN checked USING (post_id)"""
_SOURCES = """
    SELECT page_id, coalesce(url, imported_from) AS source, published_at FROM pages SEMI JOIN cited USING (page_id)"""


@dataclass(frozen=True)
class CheckReport:
    posts: list[Row]
    """For each row of the file, in its order: `post_id`, `text`, the columns of `verdicts`, `facts`, `problems`
    and `review`. Each of its `excerpts` also has its `source` and `published_at`."""
    model: str
    """The model or judge."""
    calibrated: bool
    build: BuildReport | None
    """None if no post could be imported, or if the model reads no evidence."""
    problems: dict[str, list[str]]
    """What went wrong in the import, by reason."""
    notes: list[str]
    workspace: str


def results(
    workspace: Workspace,
    post_ids: Sequence[str],
    texts: Sequence[str],
    problems: Sequence[list[str]],
    verdicts: Sequence[Row],
) -> list[Row]:
    judged = {verdict["post_id"]: verdict for verdict in verdicts}
    cited = string_table(page_id=[excerpt["page_id"] for verdict in verdicts for excerpt in verdict["excerpts"]])
    sources = {row["page_id"]: row for row in workspace.query(_SOURCES, cited=cited).to_pylist()}
    query = f"FROM ({FACTS}) SEMI JOIN checked USING (post_id) ORDER BY kind DESC, published_at NULLS LAST, source"
    checked = string_table(post_id=post_ids)
    facts = grouped(workspace.query(query, checked=checked).to_pylist(), "post_id")
    reviews = {row["post_id"]: row["review"] for row in workspace.query(_REVIEWS, checked=checked).to_pylist()}
    unjudged: Row = {"verdict": UNSURE, "reason": "not_built", "probability": None, "calibrated": False, "excerpts": []}
    rows = []
    for post_id, text, own_problems in zip(post_ids, texts, problems, strict=True):
        verdict = judged.get(post_id, unjudged)
        excerpts = [excerpt | sources[excerpt["page_id"]] for excerpt in verdict["excerpts"]]
        added = {
            "excerpts": excerpts,
            "facts": facts[post_id],
            "problems": own_problems,
            "review": reviews.get(post_id),
        }
        rows.append({**verdict, "post_id": post_id, "text": text, **added})
    return rows


def write_results(out: str | Path, asked: Asked, posts: Sequence[Row]) -> None:
    own_names = list(dict.fromkeys(name for row in asked.rows for name in row))
    ours = names_beside(own_names)
    rows = [
        dict.fromkeys(own_names) | own | {ours[name]: cell for name, cell in cells_of(post).items()}
        for own, post in zip(asked.rows, posts, strict=True)
    ]
    types = {field.name: field.type for field in asked.types or ()} | {ours[n]: kind for n, kind in TYPES.items()}
    write_rows(out, rows, types, asked.delimiter)
