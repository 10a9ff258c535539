"""Publishes imported items, leaving out those that the workspace already has."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.tabular.cells import as_label
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Row, Unit

BATCH_ITEMS = 2000
BATCH_CHARS = 2**24
# An import of more items than this reads what the workspace has of all.
ITEMS_LOOKED_UP = 16
MISLEADING_NAMES = {
    *("false", "fake", "misleading", "misinformation", "disinformation", "rumour", "rumor", "hoax"),
    *("miscaptioned", "out-of-context", "manipulated", "falsified", "fabricated"),
}


@dataclass
class ImportReport:
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each kind of item, how many were `added`, `updated`, `unchanged`, `dropped` or `failed`."""
    problems: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The items concerned, by reason."""
    notes: list[str] = field(default_factory=list)


class Importer:
    def __init__(self, workspace: Workspace, run_id: str, allow_private_addresses: bool = False) -> None:
        self.workspace = workspace
        self.report = ImportReport()
        self.run_id = run_id
        self.allow_private_addresses = allow_private_addresses
        self._pending_chars = 0
        self._pending: list[tuple[Unit, Outcome]] = []
        self._fingerprints: dict[str, str | None] = {}
        self._lookups_left = ITEMS_LOOKED_UP

    @staticmethod
    def unit(kind: str, identity: object, item_id: str, content: object) -> Unit:
        """An item is the same item while its `identity` is, and unchanged while its `content` is."""
        fingerprint = digest(json.dumps(content, sort_keys=True, default=str))
        return Unit(digest(IMPORT_STAGE, kind, identity), IMPORT_STAGE, item_id, kind, fingerprint)

    def is_unchanged(self, unit: Unit) -> bool:
        if self._lookups_left and unit.key not in self._fingerprints:
            self._lookups_left -= 1
            about = {"key": [unit.key]} if self._lookups_left else None
            known = self.workspace.query("SELECT key, fingerprint FROM import_outcomes", about=about).to_pydict()
            self._fingerprints = dict(zip(known["key"], known["fingerprint"], strict=True)) | self._fingerprints
        unchanged = self._fingerprints.get(unit.key) == unit.fingerprint
        if unchanged:
            self.report.counts[unit.task]["unchanged"] += 1
        return unchanged

    def add(self, kind: str, item_id: str, errors: Sequence[ItemError] = (), **rows: Sequence[Row]) -> None:
        """Publishes an item's rows, in place of any that it had. Coming from a renamed file is no change."""
        content = {table: [{**row, "imported_from": None} for row in table_rows] for table, table_rows in rows.items()}
        unit = self.unit(kind, item_id, item_id, [content, [error.reason for error in errors]])
        self.publish(unit, Outcome("ok", rows=rows, errors=errors))

    def publish(self, unit: Unit, outcome: Outcome) -> None:
        for error in outcome.errors:
            self.report.problems[error.reason].append(f"{unit.item_id}: {error.detail}")
        if self.is_unchanged(unit):
            return
        if outcome.status == "empty":
            self.report.problems[str(outcome.reason)].append(unit.item_id)
        change = "updated" if unit.key in self._fingerprints else "added"
        self.report.counts[unit.task][{"empty": "dropped", "failed": "failed"}.get(outcome.status, change)] += 1
        self._fingerprints[unit.key] = unit.fingerprint
        # One commit holds one version of an item.
        is_full = len(self._pending) >= BATCH_ITEMS or self._pending_chars >= BATCH_CHARS
        if is_full or (change == "updated" and any(unit.key == pending.key for pending, _ in self._pending)):
            self.flush()
        self._pending.append((unit, outcome))
        cells = (cell for rows in outcome.rows.values() for row in rows for cell in row.values())
        self._pending_chars += sum(len(cell) for cell in cells if isinstance(cell, str))

    def leave_out(self, post_id: str, reason: str, detail: str = "") -> None:
        """Reports the post, and withdraws it if an earlier import had added it."""
        unit = self.unit("posts", post_id, post_id, reason)
        if self.is_unchanged(unit):
            self.report.problems[reason].append(post_id)
        else:
            self.publish(unit, Outcome.empty(reason))
        if detail:
            self.report.problems[reason][-1] += f": {detail}"

    def flush(self) -> None:
        self.workspace.publish(self.run_id, IMPORT_STAGE, self._pending)
        self._pending, self._pending_chars = [], 0

    def add_classes(
        self, labels: Iterable[str | None], misleading: Sequence[str] | None, without: Container[str] = ()
    ) -> None:
        manifest = self.workspace.manifest
        new = [label for label in dict.fromkeys(labels) if label and label not in manifest.classes]
        classes = [label for label in manifest.classes if label not in without] + new
        if misleading is None:
            marked = [label for label in manifest.misleading if label in classes]
            marked += [label for label in new if re.sub("[ _]", "-", label) in MISLEADING_NAMES]
        else:
            marked = [as_label(label) for label in misleading]
        if unknown := set(marked) - set(classes):
            raise InputError(f"imports.misleading names {min(unknown)!r}, but the labels are: {', '.join(classes)}.")
        classes.sort(key=marked.__contains__)
        self.workspace.update_manifest(classes=classes, misleading=marked)
        if classes:
            meaning = ", ".join(marked) or "none yet"
            self.report.notes.append(
                f"Classes: {', '.join(classes)}. Meaning misleading: {meaning} (--set imports.misleading=LABEL,...)."
            )
