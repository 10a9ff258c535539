"""From notes and their votes to one label for each post."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from xpose_ray.config.imports import NotesSettings
from xpose_ray.sources.community_notes.notes import CLASSES, Note
from xpose_ray.sources.community_notes.ratings import Votes

_SNOWFLAKE_EPOCH = datetime(2010, 11, 4, 1, 42, 54, 657_000, UTC)
# Until that day, ids were counted up and held no time.
_LAST_COUNTED_ID = 29_700_859_247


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
