"""Reads the rows that have certain ids, in a time that depends on what is found and not on the workspace's size."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.workspace import parts
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.row_index import Places, RowIndex, flat, hashes_of
from xpose_ray.workspace.schemas import Table
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.units import Row

# Ids by column. A row is wanted if it has any of them.
About = Mapping[str, Collection[str]]


class Lookup:
    def __init__(self, store: Store, tables: Mapping[str, Table], index: RowIndex | None, with_text: bool) -> None:
        """Pages' texts are most of a workspace, and are left null unless `with_text`."""
        self._store, self._tables, self._with_text = store, tables, with_text
        self._index = index or RowIndex(store, tables)
        if not index:
            # Outcomes are written last and listed first, so none is seen without its rows.
            self._index.holds("outcomes", hashes_of(()))

    def stored(self, wanted: Mapping[str, About], places: Places | None = None) -> dict[str, pa.Table]:
        """By table, the rows whether committed or not. `places` spares asking the index."""
        ids = {table: {each for own in about.values() for each in own} for table, about in wanted.items()}
        if places is None and (hashes := {table: hashes_of(own) for table, own in ids.items() if own}):
            places = self._index.locate(hashes)
        found = defaultdict[str, list[pa.Table]](list)
        read = parts.each_at_once(self._store, lambda p: self._read(*p, wanted[p[0].table]), [*(places or {}).items()])
        for part, rows in zip(places or (), read, strict=True):
            found[part.table].append(_without_commits_of(found[part.table], rows) if part.is_merged else rows)
        schemas = {table: self._tables[table].schema for table in wanted}
        return {table: pa.concat_tables(found[table] or [schema.empty_table()]) for table, schema in schemas.items()}

    def with_outcomes(self, wanted: Mapping[str, About]) -> dict[str, pa.Table]:
        found = self.stored({table: about for table, about in wanted.items() if table != "outcomes"})
        keys = {key for rows in found.values() if "key" in rows.column_names for key in rows["key"].to_pylist() if key}
        return found | self.stored({"outcomes": {"key": keys.union(wanted.get("outcomes", {}).get("key", ()))}})

    def versions(self, table: str, column: str, ids: Collection[str]) -> list[Row]:
        """The committed rows, oldest first. Each has its `outcome`, and whether that `is_latest` for its key."""
        found = self.with_outcomes({table: {column: ids}})
        outcomes = {(row["key"], row["commit_id"]): row for row in found["outcomes"].to_pylist()}
        latest = dict(sorted(outcomes))
        return [
            row | {"outcome": outcome, "is_latest": latest[row["key"]] == row["commit_id"]}
            for row in sorted(found[table].to_pylist(), key=_in_order)
            if (outcome := outcomes.get((row["key"], row["commit_id"])))
        ]

    def results(self, keys: Collection[str], tables: Collection[str], places: Places | None) -> dict[str, Row]:
        """Each key's latest outcome, with its `rows` in these tables."""
        found = self.stored({table: {"key": keys} for table in ("outcomes", *tables)}, places)
        outcomes = found["outcomes"].select(["key", "status", "reason", "retryable", "run_id", "commit_id"]).to_pylist()
        latest = {row["key"]: row | {"rows": {}} for row in sorted(outcomes, key=lambda row: row["commit_id"])}
        for table in tables:
            for row in sorted(found[table].to_pylist(), key=_in_order):
                if (outcome := latest.get(row["key"])) and outcome["commit_id"] == row["commit_id"]:
                    outcome["rows"].setdefault(table, []).append(row)
        return latest

    def around(self, post_ids: Collection[str]) -> About:
        """The ids of all that these posts lead to."""
        tables = ("posts", "plans", "hits", "excerpts")
        found = self.stored({name: {"post_id": post_ids} for name in tables if name in self._tables}).values()

        def ids(*columns: str) -> set[str]:
            own = (flat(rows[name]) for rows in found for name in columns if name in rows.column_names)
            return {each for column in own for each in column.drop_null().to_pylist()}

        contents = ids("images") | set(map(content_id, ids("text", "post_id")))
        about = {"post_id": post_ids, "key": ids("key", "units"), "page_id": ids("page_id"), "url": ids("url")}
        return about | {"content_id": contents, "item_id": contents.union(post_ids)}

    def _read(self, part: parts.Part, groups: list[int], about: About) -> pa.Table:
        schema = self._tables[part.table].schema
        text = schema.get_field_index("text") if part.table == "pages" and not self._with_text else None
        rows = parts.read_row_groups(parts.File.of(self._store, part), groups, schema.remove(text) if text else schema)
        rows = rows.filter(reduce(pc.or_, (_has_any(rows[name], ids) for name, ids in about.items())))
        return rows.add_column(text, schema.field(text), pa.nulls(len(rows), pa.string())) if text else rows


def _has_any(column: pa.ChunkedArray, ids: Collection[str]) -> pa.Array:
    is_wanted = pc.is_in(flat(column), pa.array([each.encode(errors="replace") for each in ids], pa.string()))
    if not pa.types.is_list(column.type):
        return is_wanted
    return pc.is_in(pa.array(range(len(column)), pa.int64()), pc.list_parent_indices(column).filter(is_wanted))


def _without_commits_of(earlier: list[pa.Table], rows: pa.Table) -> pa.Table:
    """An index can hear of a part after it has listed the one that replaces it."""
    if not earlier:
        return rows
    return rows.filter(pc.invert(pc.is_in(rows["commit_id"], pa.concat_tables(earlier)["commit_id"])))


def _in_order(row: Row) -> tuple[str, int]:
    return row["commit_id"], row["position"]
