"""The user's own rows, each with its verdict, its best quotes and the plain facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa

from xpose_ray.stages.base import grouped
from xpose_ray.stages.build import BuildReport
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.facts import FACTS, fact_sentence
from xpose_ray.workspace.labels import UNSURE, UNSURE_BECAUSE
from xpose_ray.workspace.table_files import write_rows
from xpose_ray.workspace.units import Row

QUOTES = 3
PREFIX = "xpose_"
_SOURCES = """
    SELECT page_id, coalesce(url, imported_from) AS source, published_at FROM pages SEMI JOIN cited USING (page_id)"""


@dataclass(frozen=True)
class CheckReport:
    posts: list[Row]
    """For each row of the file, in its order: `post_id`, `text`, the columns of `verdicts`, `facts` and `problems`.
    Each of its `excerpts` also has its `source` and `published_at`."""
    model: str
    """The model or judge."""
    calibrated: bool
    build: BuildReport | None
    """None if no post could be imported."""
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
    facts = grouped(workspace.query(query, checked=string_table(post_id=post_ids)).to_pylist(), "post_id")
    unjudged: Row = {"verdict": UNSURE, "reason": "not_built", "probability": None, "calibrated": False, "excerpts": []}
    rows = []
    for post_id, text, own_problems in zip(post_ids, texts, problems, strict=True):
        verdict = judged.get(post_id, unjudged)
        excerpts = [excerpt | sources[excerpt["page_id"]] for excerpt in verdict["excerpts"]]
        added = {"excerpts": excerpts, "facts": facts[post_id], "problems": own_problems}
        rows.append({**verdict, "post_id": post_id, "text": text, **added})
    return rows


def write_results(out: str | Path, own_rows: Sequence[Row], posts: Sequence[Row], types: pa.Schema | None) -> None:
    """`types` are those of the user's columns, where their file says."""
    own_names = list(dict.fromkeys(name for row in own_rows for name in row))
    taken = {name.casefold() for name in own_names}

    def free(name: str) -> str:
        return free(PREFIX + name) if name in taken else name

    ours = [{free(name): value for name, value in _our_cells(post).items()} for post in posts]
    kinds = {"probability": pa.float64(), "calibrated": pa.bool_()}
    our_types = {free(name): kinds.get(name, pa.string()) for name in _our_cells(posts[0])}
    rows = [dict.fromkeys(own_names) | own | added for own, added in zip(own_rows, ours, strict=True)]
    write_rows(out, rows, {field.name: field.type for field in types or ()} | our_types)


def _our_cells(post: Row) -> Row:
    cells = {name: post[name] for name in ("verdict", "probability", "calibrated")}
    cells["reason"] = UNSURE_BECAUSE.get(post["reason"])
    cells["facts"] = "\n".join(f"{fact_sentence(f)} ({f['source'] or f['title']})" for f in post["facts"]) or None
    for number, excerpt in zip_longest(range(1, QUOTES + 1), post["excerpts"][:QUOTES]):
        cells |= {f"quote_{number}": excerpt and excerpt["text"], f"link_{number}": excerpt and excerpt["source"]}
    cells |= {"problems": "\n".join(post["problems"]) or None, "model": post.get("model")}
    return cells | {f"{PREFIX}post_id": post["post_id"]}
