"""The user's own rows, each with its verdict, its best quotes and the plain facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from xpose_ray.commands.check.columns import cells_of, column_types, names_beside, stage_columns
from xpose_ray.commands.check.inputs import NO_POST, Asked
from xpose_ray.commands.check.quotes import quotes_of
from xpose_ray.common.clip_frames import SPEECH_IS_NOT_READ, has_clip
from xpose_ray.config import Config
from xpose_ray.engine.build import BuildReport
from xpose_ray.engine.stage import grouped
from xpose_ray.judging.by_hand import search_links
from xpose_ray.judging.facts import FACT_ORDER, FACTS
from xpose_ray.judging.problems import problem_line, problems_of
from xpose_ray.library.photo_groups import post_groups
from xpose_ray.sources.tabular.tables import WORKBOOK_SUFFIXES
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.labels import UNSURE
from xpose_ray.workspace.table_files import table_suffix, write_rows
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import well_formed

_REVIEWS = """
    SELECT post_id, nullif(concat_ws(': ', verdict, note), '') AS review
    FROM latest_reviews SEMI JOIN checked USING (post_id)"""
_IMAGE_SOURCES = "SELECT post_id, image_sources FROM posts SEMI JOIN checked USING (post_id)"
MAX_DUPLICATES = 10


@dataclass(frozen=True)
class CheckReport:
    posts: list[Row]
    """For each row of the file, in its order: `post_id`, `text`, the columns of `verdicts`, `facts`, `problems`,
    `review`, `duplicates`, `search_links` and any column that a stage adds. Each of its `excerpts` also has its
    `stance`, `source`, `published_at` and `cited`, the text with ` … ` where the page does not read on. A row that
    could not be read has an empty `post_id`. All are JSON values, with times in ISO 8601."""
    model: str
    """The model or judge."""
    calibrated: bool
    build: BuildReport | None
    """None if no post could be imported, or if the model reads no evidence."""
    problems: dict[str, list[str]]
    """What went wrong in the import, by reason."""
    notes: list[str]
    workspace: str

    def as_json(self) -> Row:
        return vars(self) | {"build": self.build and self.build.as_json()}


def results(
    workspace: Workspace,
    post_ids: Sequence[str],
    texts: Sequence[str],
    problems: Sequence[list[str]],
    verdicts: Sequence[Row],
    built_with: Config | None,
) -> list[Row]:
    """`problems` are those of each row's import. `built_with` is None if no evidence was sought."""
    judged = {verdict["post_id"]: verdict for verdict in verdicts}
    quotes = quotes_of(workspace, built_with, verdicts) if built_with and verdicts else {}
    failures = grouped(problems_of(workspace, post_ids), "post_id")
    query = f"FROM ({FACTS}) SEMI JOIN checked USING (post_id) ORDER BY {FACT_ORDER}"
    checked = string_table(post_id=post_ids)
    facts = grouped(workspace.query(query, checked=checked).to_pylist(), "post_id")
    reviews = {row["post_id"]: row["review"] for row in workspace.query(_REVIEWS, checked=checked).to_pylist()}
    of_stages = {
        name: dict(zip(*rows.to_pydict().values(), strict=True))
        for name, rows in stage_columns(workspace, post_ids).items()
    }
    sources = workspace.query(_IMAGE_SOURCES, checked=checked).to_pydict()
    images = dict(zip(*sources.values(), strict=True))
    unjudged: Row = {"verdict": UNSURE, "reason": "not_built", "probability": None, "calibrated": False, "excerpts": []}
    judged[NO_POST] = unjudged | {"reason": "unreadable"}
    rows = []
    for post_id, text, own_problems in zip(post_ids, texts, problems, strict=True):
        verdict = judged.get(post_id, unjudged)
        unheard = [f"speech_not_read: {SPEECH_IS_NOT_READ}"] * has_clip(images.get(post_id))
        added: Row = {
            "excerpts": quotes.get(post_id, []),
            "facts": facts[post_id],
            "problems": [*own_problems, *unheard, *map(problem_line, failures[post_id])],
            "review": reviews.get(post_id),
            **{name: values.get(post_id) for name, values in of_stages.items()},
        }
        words = " ".join([text, added.get("image_text") or ""])
        added["search_links"] = search_links(added.get("finding"), words, images.get(post_id) or ()) if post_id else {}
        rows.append({**verdict, "post_id": post_id, "text": text, **added})
    return list(TypeAdapter(list).dump_python(well_formed(rows), mode="json"))


def add_duplicates(workspace: Workspace, posts: Sequence[Row]) -> None:
    """Gives each the ids of the other rows that have nearly its text, or its photo."""
    post_ids = [post["post_id"] for post in posts]
    stored = workspace.current("posts", ["post_id", "text", "images", "image_hashes"], about={"post_id": post_ids})
    group_of = dict(zip(stored["post_id"].to_pylist(), post_groups(workspace, stored).tolist(), strict=True))
    rows = [{"row": row, "group": group_of[own]} for row, own in enumerate(post_ids) if own in group_of]
    members = grouped(rows, "group")
    for row, post in enumerate(posts):
        group = members[group_of[post["post_id"]]][: MAX_DUPLICATES + 1] if post["post_id"] in group_of else ()
        post["duplicates"] = [post_ids[other["row"]] for other in group if other["row"] != row][:MAX_DUPLICATES]


def write_results(out: str | Path, asked: Asked, posts: Sequence[Row]) -> None:
    table, layout = asked.table, asked.table.layout
    kinds = column_types(posts)
    ours = names_beside(table.names)
    added = [{ours[name]: cells.get(name) for name in kinds} for cells in map(cells_of, posts)]
    if table.file.suffix in WORKBOOK_SUFFIXES and layout.header and table_suffix(out) == ".xlsx":
        from xpose_ray.commands.check.workbook import write_into_copy

        write_into_copy(out, table, layout.header, added)
        return
    own = [{name: record.cells.get(name) for name in table.names} for record in table.records]
    types = {field.name: field.type for field in layout.types or ()} | {ours[n]: kind for n, kind in kinds.items()}
    write_rows(out, [row | cells for row, cells in zip(own, added, strict=True)], types, layout.delimiter)
