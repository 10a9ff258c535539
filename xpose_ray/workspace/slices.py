"""Cuts a table's current rows into slices that other processes read by themselves.

A slice names its rows as runs of positions in commits, which stay true when parts are merged.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.workspace import parts
from xpose_ray.workspace.outages import waits_for_store
from xpose_ray.workspace.workspace import Workspace, require_visible

ROW_GROUPS_IN_A_SLICE = 8

_SLICES = """
    SELECT list({{'commit': commit_id, 'first': first, 'last': last}} ORDER BY commit_id, first) AS runs FROM (
        SELECT number // {rows} AS slice, commit_id, min(position) AS first, max(position) AS last
        FROM (SELECT commit_id, position, row_number() OVER (ORDER BY commit_id, position) - 1 AS number FROM {table})
        GROUP BY slice, commit_id, position - number)
    GROUP BY slice ORDER BY slice"""
_IN_RUNS = """
    FROM nearby SEMI JOIN runs ON commit_id = commit AND position BETWEEN first AND last ORDER BY commit_id, position"""

Slice = list[dict[str, object]] | None


def slices_of(workspace: Workspace, table: str) -> list[Slice]:
    """None stands for the whole table, if its rows have no positions or a view rewrites them."""
    views = [own.views[table] for own in workspace.tables.values() if table in own.views]
    if "position" not in workspace.schema(table).names or any("REPLACE" in view for view in views):
        return [None]
    query = _SLICES.format(table=table, rows=ROW_GROUPS_IN_A_SLICE * parts.row_group_rows(table))
    return workspace.query(query)["runs"].to_pylist() or [[]]


def read_slice(runs: Slice, workspace: Workspace, table: str, schema: pa.Schema) -> Iterator[pa.Table]:
    require_visible(workspace.store)
    if runs is None:
        yield workspace.current(table, schema.names)
    elif not runs:
        yield schema.empty_table()
    else:
        nearby = _between(runs[0], runs[-1], workspace, table, list({*schema.names, "commit_id", "position"}))
        yield (
            workspace.query(_IN_RUNS, nearby=nearby, runs=pa.Table.from_pylist(runs)).select(schema.names).cast(schema)
        )


@waits_for_store
@parts.retry_if_compacted
def _between(start: dict, end: dict, workspace: Workspace, table: str, columns: list[str]) -> pa.Table:
    commit, position = pc.field("commit_id"), pc.field("position")
    is_after = (commit > start["commit"]) | ((commit == start["commit"]) & (position >= start["first"]))
    is_before = (commit < end["commit"]) | ((commit == end["commit"]) & (position <= end["last"]))
    return parts.dataset(workspace.store, table, workspace.schema(table)).to_table(columns, is_after & is_before)
