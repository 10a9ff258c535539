"""From the notes and their votes to one label for each post (X-POSE, section 3)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.config.imports import NotesSettings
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
_NOTE_COLUMNS = {
    **dict.fromkeys(("noteId", "tweetId"), pa.int64()),
    **dict.fromkeys(("classification", "summary"), pa.string()),
    **dict.fromkeys(_FLAGS, pa.bool_()),
}
_LINK = re.compile(r"https?://\S+")
_FLAG_OF_LEVEL = {"HELPFUL": "helpful", "NOT_HELPFUL": "notHelpful"}
_VOTE_COLUMNS = {"noteId": pa.int64(), "helpfulnessLevel": pa.string(), "helpful": pa.bool_(), "notHelpful": pa.bool_()}
_LEVELS = pa.array([*_FLAG_OF_LEVEL, "SOMEWHAT_HELPFUL", ""])
_SNOWFLAKE_EPOCH = datetime(2010, 11, 4, 1, 42, 54, 657_000, UTC)
# Until that day, ids were counted up and held no time.
_LAST_COUNTED_ID = 29_700_859_247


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
        for batch in shard.batches(_NOTE_COLUMNS, ["isMediaNote"], report):
            rows += len(batch)
            for row in batch.to_pylist():
                says = row["classification"].strip().upper()
                if says not in ("", _SAYS_MISLEADING, _SAYS_NOT_MISLEADING):
                    report.problems["unknown_classification"].append(f"note {row['noteId']}: {says[:80]}")
                # X writes -1 for no post.
                elif (label := _label(says, row)) and row["noteId"] and (row["tweetId"] or -1) > 0:
                    wording = _LINK.sub("", row["summary"]).casefold()
                    about_image = bool(row["isMediaNote"]) or any(word in wording for word in words)
                    notes[row["noteId"]] = Note(row["noteId"], str(row["tweetId"]), label, about_image)
    report.notes.append(f"{len(notes):,} of {rows:,} notes meet the rules of a class.")
    return list(notes.values())


def _label(classification: str, note: Row) -> str | None:
    if classification == _SAYS_NOT_MISLEADING:
        label, fits = TRUTHFUL, note["notMisleadingFactuallyCorrect"]
        is_excluded = note["notMisleadingClearlySatire"] or note["notMisleadingOutdatedButNotWhenWritten"]
    else:
        label, fits = MISLEADING, note["misleadingFactualError"] or note["misleadingMissingImportantContext"]
        is_excluded = note["misleadingManipulatedMedia"]
    return label if classification and note["trustworthySources"] and fits and not is_excluded else None


class Votes(NamedTuple):
    helpful: int
    not_helpful: int


def count_votes(shards: Sequence[Shard], note_ids: Iterable[int], report: ImportReport) -> dict[int, Votes]:
    """In memory that grows with the notes and not with the ratings."""
    ids = np.unique(np.fromiter(note_ids, np.int64))
    if not len(ids):
        return {}
    counts = np.zeros((len(_FLAG_OF_LEVEL), len(ids)), np.int64)
    rows = 0
    for shard in shards:
        unknown: Counter[str] = Counter()
        optional = list(_FLAG_OF_LEVEL.values()) if shard.has("helpfulnessLevel") else ["helpfulnessLevel"]
        for batch in shard.batches(_VOTE_COLUMNS, optional, report):
            rows += len(batch)
            levels = pc.ascii_upper(pc.ascii_trim_whitespace(batch["helpfulnessLevel"].fill_null("")))
            unknown.update(levels.filter(pc.invert(pc.is_in(levels, _LEVELS))).to_pylist())
            for tally, (level, flag) in zip(counts, _FLAG_OF_LEVEL.items(), strict=True):
                # Ratings from before July 2021 have two flags and no level, in new files as well.
                is_vote = pc.if_else(pc.equal(levels, ""), batch[flag], pc.equal(levels, level))
                rated = batch["noteId"].filter(is_vote).drop_null().to_numpy()
                places = np.searchsorted(ids, rated).clip(max=len(ids) - 1)
                np.add.at(tally, places[ids[places] == rated], 1)
        for level, times in unknown.items():
            report.problems["unknown_helpfulness_level"].append(f"{shard.name}: {level[:80]} in {times:,} rows")
    report.notes.append(f"Read {rows:,} ratings.")
    return dict(zip(ids.tolist(), map(Votes, *counts.tolist()), strict=True))


@dataclass(frozen=True, slots=True)
class Labelled:
    post_id: str
    label: str
    note_ids: tuple[int, ...]
    helpfulness: float | None
    """Over the pooled votes on these notes; None when no ratings were read."""

    @property
    def posted_at(self) -> datetime | None:
        number = int(self.post_id)
        return _SNOWFLAKE_EPOCH + timedelta(milliseconds=number >> 22) if number > _LAST_COUNTED_ID else None


def label_posts(
    notes: Iterable[Note], votes: Mapping[int, Votes] | None, settings: NotesSettings
) -> tuple[list[Labelled], list[str]]:
    """The posts that have a label, and the ids of those whose notes disagree."""
    by_post = defaultdict(list)
    for note in notes:
        by_post[note.post_id].append(note)
    labelled, disputed = [], []
    for post_id, own in by_post.items():
        sides = [_side(side, votes) for label in CLASSES if (side := [note for note in own if note.label == label])]
        if settings.disagreements == "most_helpful":
            best = max(side.helpfulness or 0 for side in sides)
            sides = [side for side in sides if (side.helpfulness or 0) == best]
        if len(sides) > 1:
            disputed.append(post_id)
        elif not settings.about_images or any(note.about_image for note in own):
            labelled.append(sides[0])
    return labelled, disputed


def _side(notes: Sequence[Note], votes: Mapping[int, Votes] | None) -> Labelled:
    note_ids = tuple(sorted(note.note_id for note in notes))
    helpfulness = None
    if votes is not None:
        helpful = sum(votes[note_id].helpful for note_id in note_ids)
        cast = helpful + sum(votes[note_id].not_helpful for note_id in note_ids)
        helpfulness = 100 * helpful / cast if cast else 0.0  # The paper's formula gives 0 to a note with no votes.
    return Labelled(notes[0].post_id, notes[0].label, note_ids, helpfulness)
