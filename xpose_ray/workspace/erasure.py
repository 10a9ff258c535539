"""Deletes rows and files for good. They are listed first, so that the next writer ends what a kill cut short."""

from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs
from pydantic import BaseModel, Field, ValidationError

from xpose_ray.errors import SetupError
from xpose_ray.workspace import parts
from xpose_ray.workspace.lease import hold_reviews_lease
from xpose_ray.workspace.store import Store

JOURNAL = "erasing.json"

# A workspace from someone else must not be able to name anything outside itself.
_Name = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


class Erasure(BaseModel):
    rows: dict[_Name, dict[str, set[str]]] = {}
    """Ids by column, for each folder of parts. A row goes if it has any of them."""
    files: set[_Name] = set()
    folders: set[_Name] = set()

    def add_rows(self, folder: str, column: str, ids: set[str]) -> None:
        if ids:
            self.rows.setdefault(folder, {}).setdefault(column, set()).update(ids)

    def condition(self, folder: str, schema: pa.Schema) -> pc.Expression:
        """True for the rows that go."""
        own = self.rows.get(folder, {}).items()
        tests = (pc.field(name).isin(pa.array(ids, pa.string())) for name, ids in own if name in schema.names)
        return reduce(or_, tests, pc.scalar(False))


def begin(store: Store, erasure: Erasure) -> None:
    store.write(JOURNAL, erasure.model_dump_json().encode(), durable=True)


def is_pending(store: Store) -> bool:
    return store.exists(JOURNAL)


def finish(store: Store) -> None:
    """It needs the workspace's lease. Every step can be repeated."""
    try:
        erasure = Erasure.model_validate_json(store.read(JOURNAL))
    except ValidationError as error:
        raise SetupError(f"{store.path(JOURNAL)} is damaged. Delete it, and run `xpose remove` again.") from error
    with hold_reviews_lease(store):
        # Once its outcome has gone, no reader counts a row. Files go after the rows that name them.
        for folder in sorted(erasure.rows, key=lambda name: name != "outcomes"):
            parts.drop_rows(store, folder, set(erasure.rows[folder]), partial(erasure.condition, folder))
            _delete_drafts(store, folder)
    parts.each_at_once(store, store.delete, sorted(erasure.files))
    parts.each_at_once(store, store.delete_folder, sorted(erasure.folders))
    _delete_drafts(store, "blobs")
    store.delete(JOURNAL)


def _delete_drafts(store: Store, folder: str) -> None:
    """A writer that was killed can leave one on a disk, with anything in it."""
    if isinstance(store.filesystem, fs.LocalFileSystem):
        for draft in Path(store.path(folder)).rglob(".*.draft"):
            draft.unlink()
