"""The user's own rows, each with its verdict, its best quotes and the plain facts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from xpose_ray.assessing.post_reports import reports_of
from xpose_ray.commands.check.columns import cells_of, column_types, names_beside
from xpose_ray.commands.check.inputs import NO_POST, Asked
from xpose_ray.commands.check.quotes import quotes_of
from xpose_ray.config import Config
from xpose_ray.engine.build import BuildReport
from xpose_ray.engine.stage import grouped
from xpose_ray.library.photo_groups import post_groups
from xpose_ray.reviewing.sheet import HEADINGS, sheet_cells
from xpose_ray.sources.image_store import is_lost_image
from xpose_ray.sources.tabular.tables import WORKBOOK_SUFFIXES
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.labels import UNSURE
from xpose_ray.workspace.schemas import PROVENANCE
from xpose_ray.workspace.table_files import table_suffix, write_rows
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import well_formed

MAX_DUPLICATES = 10

_STORED = "SELECT post_id, text, post_id IN (SELECT post_id FROM outdated_posts) AS is_outdated FROM posts"
_VERDICTS = f"SELECT * EXCLUDE ({', '.join(PROVENANCE)}) FROM latest_verdicts"


@dataclass(frozen=True)
class CheckReport:
    posts: list[Row]
    """For each row of the file, in its order: `post_id`, `text`, the columns of `verdicts`, `facts`, `problems`,
    `review` with its parts, `duplicates`, `search_links` and any column that a stage adds. Each of its `excerpts` also
    has its `stance`, `source`, `published_at` and `cited`, the text with ` … ` where the page does not read on. A row
    that could not be read has an empty `post_id`. All are JSON values, with times in ISO 8601."""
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
    reports = reports_of(workspace, post_ids)
    unjudged: Row = {"verdict": UNSURE, "reason": "not_built", "probability": None, "calibrated": False}
    judged[NO_POST] = unjudged | {"reason": "unreadable"}
    rows = [
        judged.get(post_id, unjudged)
        | {"post_id": post_id, "text": text, "excerpts": quotes.get(post_id, []), **reports[post_id]}
        | {"problems": [*own_problems, *reports[post_id]["problems"]]}
        for post_id, text, own_problems in zip(post_ids, texts, problems, strict=True)
    ]
    return list(TypeAdapter(list).dump_python(well_formed(rows), mode="json"))


def as_they_stand(workspace: Workspace, checked: Sequence[Row], config: Config) -> list[Row]:
    """Earlier `results`, read again. Since then, a post may have been corrected, built again or left out of date."""
    about = {"post_id": (post_ids := [post["post_id"] for post in checked])}
    workspace = workspace.around(post_ids)
    stored = {post["post_id"]: post for post in workspace.query(_STORED, about=about).to_pylist()}
    texts, problems = [], []
    for post in checked:
        texts.append(text := stored.get(post["post_id"], post)["text"] or "")
        # Only the row knows what went wrong in its import.
        problems.append([problem for problem in post["problems"] if is_lost_image(problem) or not post["post_id"]])
        if post["text"] and post["text"] != text:
            problems[-1].append(f"The finding is for the corrected text: “{text}”")
    verdicts = workspace.query(_VERDICTS, about=about).to_pylist()
    return [
        post | {"is_outdated": stored.get(post["post_id"], {}).get("is_outdated", False)}
        for post in results(workspace, post_ids, texts, problems, verdicts, config)
    ]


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
    table, layout, is_sheet = asked.table, asked.table.layout, table_suffix(out) == ".xlsx"
    kinds = {} if is_sheet else column_types(posts)
    ours = names_beside(table.names, HEADINGS if is_sheet else kinds)
    added = [{ours[n]: cells.get(n) for n in ours} for cells in map(sheet_cells if is_sheet else cells_of, posts)]
    if is_sheet and table.file.suffix in WORKBOOK_SUFFIXES and layout.header:
        from xpose_ray.commands.check.workbook import write_into_copy

        write_into_copy(out, table, layout.header, added)
        return
    rows = [record.cells | cells for record, cells in zip(table.records, added, strict=True)]
    if is_sheet and (dated := table.found.get("posted_at")):
        rows = [row | {dated: _as_date(row.get(dated))} for row in rows]
    types = {field.name: field.type for field in layout.types or ()} | {ours[n]: kind for n, kind in kinds.items()}
    write_rows(out, [*table.names, *ours.values()], rows, types, layout.delimiter, optional=ours.values())


def _as_date(cell: Any) -> Any:
    """A spreadsheet's dates have no time zone, so one that names another than UTC stays as it was written."""
    with suppress(TypeError, ValueError):
        if not (written := cell if isinstance(cell, datetime) else datetime.fromisoformat(cell)).utcoffset():
            return written.replace(tzinfo=None)
    return cell
