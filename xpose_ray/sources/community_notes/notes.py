"""The notes that put their post in a class (X-POSE, section 3)."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from xpose_ray.sources.community_notes.shards import Shard
from xpose_ray.sources.importer import ImportReport
from xpose_ray.workspace.units import Row

TRUTHFUL, MISLEADING = CLASSES = ("factually_correct", "miscaptioned")

_SAYS_MISLEADING, _SAYS_NOT_MISLEADING = "MISINFORMED_OR_POTENTIALLY_MISLEADING", "NOT_MISLEADING"
_FLAGS = (
    *("trustworthySources", "isMediaNote"),
    *("misleadingFactualError", "misleadingMissingImportantContext", "misleadingManipulatedMedia"),
    *("notMisleadingFactuallyCorrect", "notMisleadingClearlySatire", "notMisleadingOutdatedButNotWhenWritten"),
)
# As integers, ids keep every digit, and one that a spreadsheet rounded is refused.
_COLUMNS = {
    **dict.fromkeys(("noteId", "tweetId"), pa.int64()),
    **dict.fromkeys(("classification", "summary"), pa.string()),
    **dict.fromkeys(_FLAGS, pa.bool_()),
}
_LINK = re.compile(r"https?://\S+")


class Note(NamedTuple):
    note_id: int
    post_id: str
    label: str
    about_image: bool


def read_notes(shards: Sequence[Shard], image_words: Sequence[str], report: ImportReport) -> list[Note]:
    """A note that occurs twice counts once."""
    notes, rows = {}, 0
    words = [word.casefold() for word in image_words]
    for shard in shards:
        for batch in shard.batches(_COLUMNS, ["isMediaNote"], report):
            rows += len(batch)
            for row in batch.to_pylist():
                verdict = row["classification"].strip().upper()
                if verdict not in ("", _SAYS_MISLEADING, _SAYS_NOT_MISLEADING):
                    report.problems["unknown_classification"].append(f"note {row['noteId']}: {verdict[:80]}")
                # X writes -1 for no post.
                elif (label := _label(verdict, row)) and row["noteId"] and (row["tweetId"] or -1) > 0:
                    wording = _LINK.sub("", row["summary"]).casefold()
                    about_image = bool(row["isMediaNote"]) or any(word in wording for word in words)
                    notes[row["noteId"]] = Note(row["noteId"], str(row["tweetId"]), label, about_image)
    report.notes.append(f"{len(notes):,} of {rows:,} notes meet the rules of a class.")
    return list(notes.values())


def _label(verdict: str, note: Row) -> str | None:
    if not note["trustworthySources"]:
        return None
    if verdict == _SAYS_NOT_MISLEADING and note["notMisleadingFactuallyCorrect"]:
        return (
            None if note["notMisleadingClearlySatire"] or note["notMisleadingOutdatedButNotWhenWritten"] else TRUTHFUL
        )
    if verdict == _SAYS_MISLEADING and (note["misleadingFactualError"] or note["misleadingMissingImportantContext"]):
        return None if note["misleadingManipulatedMedia"] else MISLEADING
    return None
