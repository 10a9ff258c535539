"""Counts the votes on notes, in memory that grows with the notes and not with the ratings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.sources.community_notes.shards import Shard
from xpose_ray.sources.importer import ImportReport

_COLUMNS = {"noteId": pa.int64(), "helpfulnessLevel": pa.string(), "helpful": pa.bool_(), "notHelpful": pa.bool_()}
_FLAG_OF_LEVEL = {"HELPFUL": "helpful", "NOT_HELPFUL": "notHelpful"}
_LEVELS = pa.array([*_FLAG_OF_LEVEL, "SOMEWHAT_HELPFUL", ""])


class Votes(NamedTuple):
    helpful: int
    not_helpful: int


def count_votes(shards: Sequence[Shard], note_ids: Iterable[int], report: ImportReport) -> dict[int, Votes]:
    ids = np.unique(np.fromiter(note_ids, np.int64))
    if not len(ids):
        return {}
    counts = np.zeros((len(_FLAG_OF_LEVEL), len(ids)), np.int64)
    rows = 0
    for shard in shards:
        unknown: Counter[str] = Counter()
        optional = list(_FLAG_OF_LEVEL.values()) if shard.has("helpfulnessLevel") else ["helpfulnessLevel"]
        for batch in shard.batches(_COLUMNS, optional, report):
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
