"""A group of posts with all that the stages have found for them: as rows in a process, and as Arrow columns between."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import pyarrow as pa

from xpose_ray.engine.stage import Plan, Stage, require_working
from xpose_ray.workspace.schemas import CORE_TABLES, FLAG, TEXT, Table, texts
from xpose_ray.workspace.units import Outcome, Row, Unit
from xpose_ray.workspace.workspace import to_arrow

POST_COLUMNS = ("post_id", "text", "posted_at", "images", "image_sources", "content_id", "evidence_imported", "link")
# The column of a post's units that did not end `ok`.
SETBACKS = "setbacks"


def columns_read(stages: Iterable[Stage]) -> list[str]:
    return list(dict.fromkeys(column for stage in stages for column in stage.reads))


def block_schema(columns: Collection[str], stages: Iterable[Stage], tables: Mapping[str, Table]) -> pa.Schema:
    """The post's own columns, and those of `columns` that a table or one of the stages can fill."""
    fields: dict[str, Mapping[str, pa.DataType]] = {name: {**own.columns, "key": TEXT} for name, own in tables.items()}
    fields |= {name: own for stage in stages for name, own in stage.derives.items()}
    fields[SETBACKS] = texts("stage", "key", "status", "reason") | {"retryable": FLAG}
    lists = [(name, pa.list_(pa.struct(dict(fields[name])))) for name in columns if name in fields]
    return pa.schema([*map(CORE_TABLES["posts"].schema.field, POST_COLUMNS), *lists])


def with_columns(posts: Iterable[Row], stages: Iterable[Stage]) -> list[Row]:
    """A column that nothing has filled, as when its stage is not in the build, is empty."""
    columns = [SETBACKS, *columns_read(stages)]
    return [post | {name: post.get(name) or [] for name in columns} for post in posts]


def as_results(outcomes: Mapping[str, Outcome], schemas: Mapping[str, pa.Schema]) -> dict[str, Row]:
    """By key, as a workspace would give them back. The rows pass through Arrow, so that fresh and stored are equal."""
    results: dict[str, Row] = {
        key: {"status": own.status, "reason": own.reason, "retryable": own.retryable, "rows": {}}
        for key, own in outcomes.items()
    }
    for table, schema in schemas.items():
        rows = [{**row, "key": key} for key, outcome in outcomes.items() for row in outcome.rows.get(table, ())]
        for row in to_arrow(rows, schema).to_pylist() if rows else ():
            results[row["key"]]["rows"].setdefault(table, []).append(row)
    return results


def add_results(stage: Stage, posts: Iterable[Row], plan: Plan, results: Mapping[str, Row]) -> None:
    for post in posts:
        for key, result in ((unit.key, results[unit.key]) for unit in plan[post["post_id"]] if unit.key in results):
            for table, rows in result["rows"].items():
                post.setdefault(table, []).extend(rows)
            if result["status"] != "ok":
                ending = {name: result[name] for name in ("status", "reason", "retryable")}
                post[SETBACKS].append({"stage": stage.name, "key": key, **ending})


def distinct_units(plan: Plan) -> dict[str, Unit]:
    return {unit.key: unit for units in plan.values() for unit in units}


def is_known(unit: Unit) -> bool:
    return isinstance(unit.task, Outcome)


def outcomes_of(stage: Stage, posts: Sequence[Row]) -> list[list[Outcome | None]]:
    """Each post's, from a loaded stage with no resuming or storing around it. None is for a unit that was held back."""
    units = distinct_units(plan := stage.units_of(with_columns(posts, [stage]))).values()
    outcomes = {unit.key: unit.task for unit in units if is_known(unit)}
    work: Sequence[Unit] = [unit for unit in units if not is_known(unit)]
    for batch in stage.batches(work) if work else ():
        stage.stream(batch, lambda unit, outcome: outcomes.update({unit.key: outcome}))
        require_working(stage, batch, outcomes)
    return [[outcomes.get(unit.key) for unit in plan[post["post_id"]]] for post in posts]
