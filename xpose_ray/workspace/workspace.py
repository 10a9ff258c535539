"""The workspace: its manifest, its blobs, and reading and publishing its tables."""

import copy
import gzip
import logging
import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from tenacity import retry, retry_if_exception, stop_after_attempt

from xpose_ray.errors import SetupError
from xpose_ray.workspace import current, parts
from xpose_ray.workspace.current import About
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.lease import hold_lease
from xpose_ray.workspace.lookup import Scan
from xpose_ray.workspace.manifest import Manifest, parse_manifest
from xpose_ray.workspace.outages import naming_storage_faults, waits_for_store
from xpose_ray.workspace.schemas import CORE_TABLES, Table
from xpose_ray.workspace.store import Store, display, in_full, resolve
from xpose_ray.workspace.units import NOTHING_TO_PUBLISH, Outcome, Row, Unit

MANIFEST = "manifest.json"
MAX_DETAIL_CHARS = 500

logger = logging.getLogger(__name__)


def _part_vanished(error: BaseException) -> bool:
    return isinstance(error, FileNotFoundError) or bool(
        re.search("No such file|does not exist'|NO_SUCH_KEY|RESOURCE_NOT_FOUND", str(error))
    )


# A reader holds no lease, so a writer can merge a part away between its listing and its reading.
retry_if_compacted = retry(retry=retry_if_exception(_part_vanished), stop=stop_after_attempt(4), reraise=True)


def require_visible(store: Store) -> None:
    """For workers: on another node, a local path would quietly become a new folder on that node's own disk."""
    if not store.exists(MANIFEST):
        raise SetupError(f"A worker cannot see the workspace at {store.root}. Put it on shared storage, such as s3://.")


class Workspace:
    wait_s: float = 0
    """How long `writing` waits for another writer to end."""

    def __init__(self, location: str | Path, create: bool = False, stage_tables: Mapping[str, Table] = {}) -> None:
        """`open_workspace` gives the tables of all the stages."""
        self.tables = {**CORE_TABLES, **stage_tables}
        self.location = display(location)
        self.store = Store(*resolve(location))
        self.lookup = Scan(self.store)
        if not self.store.exists(MANIFEST):
            if not create:
                place = in_full(location)
                raise SetupError(f"There is no workspace at {place}. Check -w, or make one with `xpose import`.")
            self._create()
        self.manifest = parse_manifest(self.store.read(MANIFEST), self.location)

    @staticmethod
    def exists(location: str | Path) -> bool:
        return Store(*resolve(location)).exists(MANIFEST)

    @staticmethod
    def require_empty(store: Store, location: str) -> None:
        if store.entries():
            raise SetupError(f"{location} holds other files and is not a workspace. Name a new or empty folder.")

    def _create(self) -> None:
        self.require_empty(self.store, self.location)
        # Keeps a workspace inside a job's working folder out of `ray job submit`'s upload.
        self.store.write(".rayignore", b"*\n")
        self.save_manifest(Manifest())

    def reopened(self) -> "Workspace":
        """A copy that knows of the builds since this one was opened."""
        workspace = copy.copy(self)
        workspace.manifest = parse_manifest(self.store.read(MANIFEST), self.location)
        return workspace

    def save_manifest(self, manifest: Manifest) -> None:
        self.store.write(MANIFEST, manifest.model_dump_json(indent=2).encode(), durable=True)
        self.manifest = manifest

    def update_manifest(self, **changes: Any) -> None:
        self.save_manifest(self.manifest.model_copy(update=changes))

    @contextmanager
    def writing(self) -> Iterator[str]:
        """Holds the lease, and yields the id of a new run. Run ids sort in the order that runs began."""
        with hold_lease(self.store, self.wait_s):
            self.manifest = parse_manifest(self.store.read(MANIFEST), self.location)
            self._announce_new_defaults()
            self.update_manifest(runs=self.manifest.runs + 1, new_defaults=[])
            yield f"{self.manifest.runs:06d}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
            self.compact()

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
        if not self.store.exists(self._blob_name(blob)):
            self.store.write(self._blob_name(blob), data)
        return blob

    def read_blob(self, blob: str) -> bytes:
        return self.store.read(self._blob_name(blob))

    def put_html(self, html: bytes) -> str:
        """Stores HTML compressed, under the digest of the HTML itself, which no zlib version can change."""
        blob = content_id(html)
        if not self.store.exists(f"{self._blob_name(blob)}.gz"):
            self.store.write(f"{self._blob_name(blob)}.gz", gzip.compress(html, compresslevel=5, mtime=0))
        return blob

    def read_html(self, blob: str) -> bytes:
        return gzip.decompress(self.store.read(f"{self._blob_name(blob)}.gz"))

    @staticmethod
    def _blob_name(blob: str) -> str:
        # A workspace from someone else must not be able to name a file outside itself.
        if not re.fullmatch("[0-9a-f]{64}", blob):
            raise SetupError(f"The workspace names a blob {blob!r}, which is not a SHA-256.")
        return f"blobs/{blob[:2]}/{blob}"

    def publish(self, run_id: str, stage: str, results: Iterable[tuple[Unit, Outcome]]) -> None:
        """Commits units with their rows. The outcomes go last: until they exist, no reader counts the rows."""
        commit_id = _new_commit_id(run_id)
        tables: dict[str, list[Row]] = defaultdict(list)
        for unit, outcome in results:
            if outcome is NOTHING_TO_PUBLISH:
                continue
            provenance = {"key": unit.key, "run_id": run_id, "commit_id": commit_id}
            for table, rows in {**outcome.rows, **_bookkeeping(stage, unit, outcome)}.items():
                for row in rows:
                    tables[table].append({"recipe": unit.recipe, **row, **provenance, "position": len(tables[table])})
        for table in sorted(tables, key=lambda name: name == "outcomes"):
            parts.write_part(self.store, table, commit_id, _to_arrow(tables[table], self.schema(table)))
        if tables:
            self.lookup.note(list(tables), f"{commit_id}.parquet")

    def append(self, run_id: str, table: str, rows: Sequence[Row]) -> None:
        """Adds to a table that is a log, whose rows need no outcome."""
        commit_id = _new_commit_id(run_id)
        logged = [{**row, "commit_id": commit_id} for row in rows]
        if self.tables[table].has_provenance:
            logged = [{**row, "run_id": run_id, "position": n} for n, row in enumerate(logged)]
        parts.write_part(self.store, table, commit_id, _to_arrow(logged, self.schema(table)))
        self.lookup.note([table], f"{commit_id}.parquet")

    def locate_pages(self, page_ids: Collection[str]) -> dict[str, parts.Address]:
        """Where these pages lie, so that their texts can be read when they are needed."""
        rows = self.query("SELECT page_id, commit_id, position FROM known_pages", about={"page_id": page_ids})
        return dict(zip(rows["page_id"].to_pylist(), self.lookup.locate(rows.to_pylist()), strict=True))

    @contextmanager
    def looking_up(self, lookup: Scan) -> Iterator[None]:
        """Inside, `lookup` answers the queries that have `keys` or `about`."""
        outer, self.lookup = self.lookup, lookup
        try:
            yield
        finally:
            self.lookup = outer

    def page_texts(self, addresses: Sequence[parts.Address]) -> list[str]:
        return parts.read_at(self.store, "pages", "text", addresses)

    def compact(self, but: Collection[str] = ()) -> None:
        for name in self.tables.keys() - but:
            parts.compact(self.store, name, self.tables[name].schema)
        self.lookup.refresh()

    def schema(self, table: str, columns: Sequence[str] | None = None) -> pa.Schema:
        if table not in self.tables:
            raise SetupError(f"There is no table {table!r}. The tables are: {', '.join(self.tables)}.")
        whole = self.tables[table].schema
        return whole if columns is None else pa.schema([whole.field(name) for name in columns])

    def current(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        where: Mapping[str, Collection[str]] | None = None,
        keys: Collection[str] | None = None,
        about: About | None = None,
    ) -> pa.Table:
        """A table's current rows, in the order they were written.

        `where` keeps the rows whose column has one of the given values. `keys` gives the rows of those units instead,
        planned or not. `about` is as in `current.select`, and unlike `where` need not read the whole table.
        """
        schema = self.schema(table, columns)
        names = ", ".join(f'"{name}"' for name in schema.names)
        filters = {f"wanted_{column}": current.string_table(**{column: v}) for column, v in (where or {}).items()}
        joins = " ".join(f'SEMI JOIN {name} USING ("{rows.column_names[0]}")' for name, rows in filters.items())
        order = "commit_id" if table == "plans" else "commit_id, position"
        return self.query(f"SELECT {names} FROM {table} {joins} ORDER BY {order}", keys, about, **filters).cast(schema)

    @waits_for_store
    @retry_if_compacted
    def query(
        self, sql: str, keys: Collection[str] | None = None, about: About | None = None, **tables: pa.Table
    ) -> pa.Table:
        """Runs DuckDB SQL in which each table's name stands for its current rows, beside the given `tables`."""
        with self._select(sql, keys, about, tables) as relation:
            return relation.to_arrow_table()

    def stream(self, sql: str, batch_rows: int, **tables: pa.Table) -> Iterator[pa.RecordBatch]:
        """Like `query`, for a result that may not fit in memory."""
        with self._select(sql, None, None, tables) as relation:
            yield from relation.to_arrow_reader(batch_rows)

    @contextmanager
    def _select(
        self, sql: str, keys: Collection[str] | None, about: About | None, tables: Mapping[str, pa.Table]
    ) -> Iterator[duckdb.DuckDBPyRelation]:
        try:
            with (
                naming_storage_faults(),
                current.select(
                    self.store, self.lookup, self.manifest, self.tables, sql, keys, about, tables
                ) as relation,
            ):
                yield relation
        except (duckdb.Error, pa.ArrowInvalid) as error:
            if "Parquet" in str(error) and not _part_vanished(error):
                raise SetupError(f"A part of {self.location} is damaged; restore it from a copy. {error}") from error
            raise


def _new_commit_id(run_id: str) -> str:
    return f"{run_id}-{datetime.now(UTC):%Y%m%d%H%M%S%f}-{uuid.uuid4().hex[:8]}"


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


def _to_arrow(rows: list[Row], schema: pa.Schema) -> pa.Table:
    if unknown := rows[0].keys() - set(schema.names):
        raise ValueError(f"Columns {sorted(unknown)} are not in the schema and would be lost")
    try:
        return pa.Table.from_pylist(rows, schema)
    except UnicodeEncodeError:
        return pa.Table.from_pylist(well_formed(rows), schema)


def well_formed(value: Any) -> Any:
    """Replaces half an emoji, which JSON can carry and UTF-8 cannot, with U+FFFD."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(name): well_formed(item) for name, item in value.items()}
    return [well_formed(item) for item in value] if isinstance(value, list) else value
