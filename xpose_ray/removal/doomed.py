"""What is to be erased, and all that only it uses."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from xpose_ray.library.collections import COLLECTIONS
from xpose_ray.library.vector_index import read_vectors
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.erasure import Erasure
from xpose_ray.workspace.workspace import blob_name

_SHOWN_CHARS = 80
# These outlast the unit of work that brought them.
_KEPT_TABLES = ("spending", "timings", "fact_checks")
_EMBEDDED = """
    SELECT unnest([sha256(text), sha256(post_id)] || images) FROM stored_posts
    UNION SELECT sha256(text) FROM stored_excerpts UNION SELECT image FROM stored_visual_evidence"""
_BLOB_COLUMNS = {"image": "image", "images": "unnest(images)", "html": "html || '.gz'"}


@dataclass
class Doomed:
    workspace: Workspace
    erasure: Erasure = field(default_factory=Erasure)
    items: dict[str, str] = field(default_factory=dict)
    """The opening words of each thing that was named, by its id or address."""
    touched_posts: set[str] = field(default_factory=set)
    """Those that go, or that rested on what goes."""

    def ids(self, sql: str, **given: Collection[str]) -> set[str]:
        """The values of a query's one column. Each of `given` is a table with the column `id`."""
        return values_of(self.workspace, sql, **given)

    def tables_with(self, column: str) -> set[str]:
        return {name for name, table in self.workspace.tables.items() if column in table.schema.names}

    def add_rows(self, column: str, ids: set[str], but_for: Collection[str] = ()) -> None:
        for table in self.tables_with(column).difference(but_for):
            self.erasure.add_rows(table, column, ids)

    def keys_of_rows(self, tables: Collection[str], column: str, ids: Collection[str]) -> set[str]:
        own = (f"SELECT key FROM stored_{name} WHERE {column} IN (FROM wanted)" for name in tables)
        return self.ids(" UNION ".join(own), wanted=ids)

    def add_units(self, keys: set[str]) -> None:
        self.add_rows("key", keys, but_for=_KEPT_TABLES)

    @property
    def keys(self) -> set[str]:
        return self.erasure.rows.get("outcomes", {}).get("key", set())

    def add_unused(self, embedded: Collection[str] = (), embedding_keys: Collection[str] = ()) -> None:
        """The vectors, blobs and index entries that nothing uses afterwards. The arguments name more vectors to try."""
        in_use = values_of(self.workspace.without(self.erasure), _EMBEDDED)
        unused = (self.ids(_EMBEDDED) | set(embedded)) - in_use
        shared = self.keys_of_rows(["embeddings"], "content_id", in_use)
        self.add_units(self.keys_of_rows(["embeddings"], "content_id", unused) | (set(embedding_keys) - shared))

        left = self.workspace.without(self.erasure)
        # An import that was killed or refused, or that left an image out, leaves blobs that no row ever named.
        stored = {info.base_name for info in self.workspace.store.entries("blobs", recursive=True)}
        blobs = {name for name in stored if re.fullmatch(r"[0-9a-f]{64}(\.gz)?", name)}
        blobs = (blobs | blobs_in_use(self.workspace)) - blobs_in_use(left)
        self.erasure.files |= set(map(blob_name, blobs))
        self.erasure.add_rows("photo_comparisons", "other_image", blobs)
        for collection in COLLECTIONS:
            for folder in index_folders(self.workspace, f"{collection.name}-vectors-"):
                files = list(read_vectors(self.workspace.store, folder).values())
                if None in files:
                    self.erasure.folders.add(folder)
                    continue
                stored = {item for rows in files if rows for item in rows["id"].to_pylist()}
                self.erasure.add_rows(folder, "id", stored - values_of(left, collection.ids_sql))


def opening(text: str | None) -> str:
    text = " ".join((text or "").split())
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"


def values_of(workspace: Workspace, sql: str, **given: Collection[str]) -> set[str]:
    tables = {name: string_table(id=ids) for name, ids in given.items()}
    return set(workspace.query(sql, None, **tables).column(0).drop_null().to_pylist())


def blobs_in_use(workspace: Workspace) -> set[str]:
    """By the names of their files."""
    named = (
        f"SELECT {value} FROM stored_{name}"
        for name, table in workspace.tables.items()
        for column, value in _BLOB_COLUMNS.items()
        if column in table.columns
    )
    return values_of(workspace, " UNION ".join(named)) | set(workspace.manifest.credibility_lists.values())


def index_folders(workspace: Workspace, prefix: str) -> list[str]:
    names = (info.base_name for info in workspace.store.list("index") if not info.is_file)
    return [f"index/{name}" for name in names if name.startswith(prefix)]
