"""The workspace: its manifest, its blobs, and reading and publishing its tables."""

import copy
import gzip
import logging
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.errors import SetupError
from xpose_ray.workspace import current, erasure, parts
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.lease import hold_lease
from xpose_ray.workspace.lookup import About, Lookup
from xpose_ray.workspace.manifest import Manifest, parse_manifest
from xpose_ray.workspace.outages import naming_storage_faults, waits_for_store
from xpose_ray.workspace.row_index import Entries, Places, RowIndex, entries_of, store_entries
from xpose_ray.workspace.schemas import CORE_TABLES, Table
from xpose_ray.workspace.store import Store, display, in_full, resolve
from xpose_ray.workspace.units import Outcome, Row, Unit

MANIFEST = "manifest.json"
MAX_DETAIL_CHARS = 500
# For more posts than this, scanning the tables is quicker than looking rows up.
MOST_POSTS_IN_A_VIEW = 1000

T = TypeVar("T")

logger = logging.getLogger(__name__)


def require_visible(store: Store) -> None:
    """For workers: on another node, a local path would quietly become a new folder on that node's own disk."""
    if not store.exists(MANIFEST):
        raise SetupError(f"A worker cannot see the workspace at {store.root}. Put it on shared storage, such as s3://.")


class Workspace:
    wait_s: float = 0
    """How long `writing` waits for another writer to end."""
    index: RowIndex | None = None
    """A run's, which it keeps up to date. Without one, each look-up lists its tables."""
    _view: About | None = None
    _hidden: erasure.Erasure | None = None

    def __init__(self, location: str | Path, create: bool = False, stage_tables: Mapping[str, Table] = {}) -> None:
        """`open_workspace` gives the tables of all the stages."""
        self.tables = {**CORE_TABLES, **stage_tables}
        self.location = display(location)
        self.store = Store(*resolve(location))
        if not self.store.exists(MANIFEST):
            if not create:
                place = in_full(location)
                raise SetupError(f"There is no workspace at {place}. Check -w, or make one with `xpose import`.")
            self.require_empty(self.store, self.location)
            # Keeps a workspace inside a job's working folder out of `ray job submit`'s upload.
            self.store.write(".rayignore", b"*\n")
            self.manifest = Manifest()
            self.update_manifest()
        self.manifest = parse_manifest(self.store.read(MANIFEST), self.location)

    @staticmethod
    def exists(location: str | Path) -> bool:
        return Store(*resolve(location)).exists(MANIFEST)

    @staticmethod
    def require_empty(store: Store, location: str) -> None:
        if store.entries():
            raise SetupError(f"{location} holds other files and is not a workspace. Name a new or empty folder.")

    def reopened(self) -> "Workspace":
        """A copy that knows of the builds since this one was opened."""
        workspace = copy.copy(self)
        workspace.manifest = parse_manifest(self.store.read(MANIFEST), self.location)
        return workspace

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "index": None}

    def around(self, post_ids: Collection[str] | None) -> "Workspace":
        """A copy whose queries may leave out other posts' rows, and so take no longer in a large workspace."""
        view, is_few = copy.copy(self), post_ids is not None and len(post_ids) <= MOST_POSTS_IN_A_VIEW
        view._view = self._looking_up(lambda lookup: lookup.around(post_ids or ())) if is_few else None
        return view

    def without(self, doomed: erasure.Erasure) -> "Workspace":
        """A copy whose queries see what would be left."""
        view = copy.copy(self)
        view._hidden = doomed
        return view

    def update_manifest(self, **changes: Any) -> None:
        manifest = self.manifest.model_copy(update=changes)
        self.store.write(MANIFEST, manifest.model_dump_json(indent=2).encode(), durable=True)
        self.manifest = manifest

    @contextmanager
    def writing(self) -> Iterator[str]:
        """Holds the lease, and yields the id of a new run. Run ids sort in the order that runs began."""
        with hold_lease(self.store, self.wait_s):
            self.manifest = parse_manifest(self.store.read(MANIFEST), self.location)
            if erasure.is_pending(self.store):
                erasure.finish(self.store)
            self._announce_new_defaults()
            self.update_manifest(runs=self.manifest.runs + 1, new_defaults=[])
            yield f"{self.manifest.runs:06d}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
            self.compact()

    @property
    def is_writing(self) -> bool:
        return self.store.before_change is not None

    def adopt_new_defaults(self) -> None:
        """Says which remembered settings an upgrade has changed, and stores them so that it is said only once."""
        if not self.manifest.new_defaults:
            return
        try:
            with self.writing():
                pass
        except (SetupError, OSError):
            # A command that only reads must still work on a workspace that is read-only, or that another is writing.
            self._announce_new_defaults()

    def _announce_new_defaults(self) -> None:
        if changes := self.manifest.new_defaults:
            logger.warning(
                "%s remembered the defaults of an earlier release, and now has today's: %s. Saved models keep their "
                "own settings. See CHANGELOG.md.",
                self.location,
                ", ".join(changes),
            )

    def put_blob(self, data: bytes) -> str:
        blob = content_id(data)
        if not self.store.exists(blob_name(blob)):
            self.store.write(blob_name(blob), data)
        return blob

    def read_blob(self, blob: str) -> bytes:
        return self.store.read(blob_name(blob))

    def put_html(self, html: bytes) -> str:
        """Stores HTML compressed, under the digest of the HTML itself, which no zlib version can change."""
        blob = content_id(html)
        # A page is nearly always new, so asking first would only add a request to each.
        self.store.write(blob_name(f"{blob}.gz"), gzip.compress(html, compresslevel=5, mtime=0))
        return blob

    def read_html(self, blob: str) -> bytes:
        return gzip.decompress(self.store.read(blob_name(f"{blob}.gz")))

    def publish(self, run_id: str, stage: str, results: Iterable[tuple[Unit, Outcome]]) -> None:
        self.commit(run_id, [(stage, *result) for result in results])

    def append(self, run_id: str, table: str, rows: Sequence[Row]) -> None:
        """Adds to a table that is a log, whose rows need no outcome."""
        self.commit(run_id, (), {table: rows})

    def commit(
        self, run_id: str, results: Iterable[tuple[str, Unit, Outcome]], logs: Mapping[str, Sequence[Row]] = {}
    ) -> Entries:
        """Writes units with their rows. The outcomes go last: until they exist, no reader counts the rows."""
        commit_id = f"{run_id}-{datetime.now(UTC):%Y%m%d%H%M%S%f}-{uuid.uuid4().hex[:8]}"
        tables = defaultdict[str, list[Row]](list)
        for stage, unit, outcome in results:
            for table, rows in {**outcome.rows, **_bookkeeping(stage, unit, outcome)}.items():
                tables[table] += ({"recipe": unit.recipe, **row, "key": unit.key} for row in rows)
        tables.update((table, list(rows)) for table, rows in logs.items())

        def write(table: str) -> tuple[parts.Part, Any]:
            rows, size = to_arrow(tables[table], self.schema(table)), parts.row_group_rows(table)
            count = len(rows)
            stamps = {"run_id": [run_id] * count, "commit_id": [commit_id] * count, "position": range(count)}
            columns = [pa.array(stamps[f.name], f.type) if f.name in stamps else rows[f.name] for f in rows.schema]
            groups = (rows.slice(start, size) for start in range(0, count, size))
            part = parts.write_part(self.store, table, commit_id, pa.table(columns, schema=rows.schema))
            return part, entries_of(groups, self.tables[table].id_columns.names)

        first = [name for name, rows in tables.items() if rows and name != "outcomes"]
        written = parts.each_at_once(self.store, write, first)
        return dict([*written, write("outcomes")] if tables["outcomes"] else written)

    def compact(self) -> None:
        names = list(self.tables)
        live = parts.each_at_once(self.store, lambda name: parts.compact(self.store, name, self.schema(name)), names)
        store_entries(self.store, self.tables, (part for own in live for part in own))
        if self.index:
            self.index.refresh()

    def stored(self, table: str, column: str, ids: Collection[str], with_text: bool = False) -> list[Row]:
        """The rows that have these ids, whether committed or not."""
        return self._looking_up(lambda lookup: lookup.stored({table: {column: ids}})[table].to_pylist(), with_text)

    def versions(self, table: str, column: str, ids: Collection[str], with_text: bool = False) -> list[Row]:
        """The committed rows with these ids, oldest first, each with its `outcome` and whether that `is_latest`."""
        return self._looking_up(lambda lookup: lookup.versions(table, column, ids), with_text) if ids else []

    def results(self, keys: Collection[str], tables: Collection[str], places: Places | None = None) -> dict[str, Row]:
        """Each key's latest outcome, with its `rows` in these tables. `places` are tried first, if they are known."""
        tries = iter([places])
        return self._looking_up(lambda lookup: lookup.results(keys, tables, next(tries, None))) if keys else {}

    @waits_for_store
    @parts.retry_if_compacted
    def _looking_up(self, read: Callable[[Lookup], T], with_text: bool = False) -> T:
        with self._reading():
            return read(Lookup(self.store, self.tables, self.index, with_text))

    def schema(self, table: str, columns: Sequence[str] | None = None) -> pa.Schema:
        if table not in self.tables:
            raise SetupError(f"There is no table {table!r}. The tables are: {', '.join(self.tables)}.")
        whole = self.tables[table].schema
        if unknown := [name for name in columns or () if name not in whole.names]:
            raise SetupError(f"{table} has no column {unknown[0]!r}. Its columns are: {', '.join(whole.names)}.")
        return whole if columns is None else pa.schema([whole.field(name) for name in columns])

    def current(self, table: str, columns: Sequence[str] | None = None, about: About | None = None) -> pa.Table:
        """A table's current rows, in the order they were written. `about` is as in `query`."""
        schema = self.schema(table, columns)
        names = ", ".join(f'"{name}"' for name in schema.names)
        order = "commit_id" if table == "plans" else "commit_id, position"
        return self.query(f"SELECT {names} FROM {table} ORDER BY {order}", about).cast(schema)

    @waits_for_store
    @parts.retry_if_compacted
    def query(self, sql: str, about: About | None = None, **tables: pa.Table) -> pa.Table:
        """Runs DuckDB SQL in which each table's name stands for its current rows, beside the given `tables`.

        With `about`, each table is narrowed by the first of those columns that it has, and only those posts' plans
        make a row current.
        """
        with self._select(sql, about, tables) as relation:
            return relation.to_arrow_table()

    @waits_for_store
    @parts.retry_if_compacted
    def count_stored(self, table: str, where: pc.Expression) -> int:
        """In the same memory for any size of table, which a query's scan is not."""
        with self._reading():
            return parts.dataset(self.store, table, self.schema(table)).count_rows(filter=where, batch_size=2048)

    def has_post(self, condition: str) -> bool:
        """Whether any current post meets it. A few are tried first, since one of them nearly always does."""
        query = f"SELECT 1 FROM posts WHERE {condition} LIMIT 1"
        some = self.query("SELECT post_id FROM stored_posts LIMIT 8")["post_id"].to_pylist()
        return bool(some and (len(self.query(query, about={"post_id": some})) or len(self.query(query))))

    def stream(self, sql: str, batch_rows: int, **tables: pa.Table) -> Iterator[pa.RecordBatch]:
        """Like `query`, for a result that may not fit in memory."""
        with self._select(sql, None, tables) as relation:
            yield from relation.to_arrow_reader(batch_rows)

    @contextmanager
    def _select(self, sql: str, about: About | None, given: dict[str, pa.Table]) -> Iterator[duckdb.DuckDBPyRelation]:
        read = partial(self._rows, about)
        with self._reading(), current.select(self.manifest, self.tables, sql, read, given) as rows:
            yield rows

    def _rows(self, about: About | None, names: list[str], with_text: bool) -> Mapping[str, object]:
        wanted = {name: ids for name in names if (ids := self._narrowing(self.tables[name], about)) is not None}
        lookup = Lookup(self.store, self.tables, self.index, with_text) if wanted else None
        found = lookup and (lookup.with_outcomes if "outcomes" in wanted else lookup.stored)(wanted)
        whole = {name: parts.dataset(self.store, name, self.schema(name)) for name in names if name not in wanted}
        stored = whole | (found or {})
        if hidden := self._hidden:
            return {name: rows.filter(~hidden.condition(name, rows.schema)) for name, rows in stored.items()}
        return stored

    def _narrowing(self, table: Table, about: About | None) -> About | None:
        """The ids that a table's rows are looked up by, or None if all are read."""
        if not table.is_about_posts:
            return None
        if about:
            return next(({column: ids} for column, ids in about.items() if column in table.id_columns.names), {})
        if self._view is None:
            return None
        columns = ["post_id"] if "post_id" in table.columns else table.id_columns.names
        return {column: self._view[column] for column in columns if column in self._view}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with naming_storage_faults():
                yield
        except (duckdb.Error, pa.ArrowInvalid, OSError) as error:
            if parts.has_vanished(error):
                if self.index:
                    self.index.refresh()
            elif "Parquet" in str(error) and not isinstance(error, OSError):
                raise SetupError(f"A part of {self.location} is damaged; restore it from a copy. {error}") from error
            raise


def blob_name(blob: str) -> str:
    # A workspace from someone else must not be able to name a file outside itself.
    if not re.fullmatch(r"[0-9a-f]{64}(\.gz)?", blob):
        raise SetupError(f"The workspace names a blob {blob!r}, which is not a SHA-256.")
    return f"blobs/{blob[:2]}/{blob}"


def _bookkeeping(stage: str, unit: Unit, outcome: Outcome) -> dict[str, list[Row]]:
    item = {"stage": stage, "item_id": unit.item_id}
    ending = {"status": outcome.status, "reason": outcome.reason, "retryable": outcome.retryable}
    return {
        "outcomes": [{**item, **ending, "fingerprint": unit.fingerprint}],
        "failures": [
            {**item, "reason": error.reason, "detail": error.detail[:MAX_DETAIL_CHARS], "retryable": error.retryable}
            for error in outcome.errors
        ],
    }


def to_arrow(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    if rows and (unknown := rows[0].keys() - set(schema.names)):
        raise ValueError(f"Columns {sorted(unknown)} are not in the schema and would be lost")
    try:
        return pa.Table.from_pylist(rows, schema)
    except UnicodeEncodeError:
        return pa.Table.from_pylist(well_formed(list(rows)), schema)


def well_formed(value: Any) -> Any:
    """Replaces half an emoji, which JSON can carry and UTF-8 cannot, with U+FFFD."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(name): well_formed(item) for name, item in value.items()}
    return [well_formed(item) for item in value] if isinstance(value, list) else value
