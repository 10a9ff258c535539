"""What a finished build leaves in the manifest, so that the next with its settings plans only the posts that need it.

It is a shortcut and never a record: whenever it cannot account for something written since, every post is planned.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from xpose_ray.engine.scope import post_ids_of
from xpose_ray.engine.stage import Stage
from xpose_ray.engine.tally import Tally
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.manifest import FinishedBuild
from xpose_ray.workspace.units import IMPORT_STAGE

# Ablations and other encoders each leave one.
MOST_KEPT = 32

_LATER = "run_id > (FROM since) AND list_contains((SELECT list(stage) FROM stages), stage)"
_MORE_THAN_POSTS = f"SELECT 1 FROM (FROM stored_outcomes WHERE {_LATER}) ANTI JOIN stored_posts USING (key) LIMIT 1"
_TO_RETRY = """
    SELECT key FROM stored_outcomes WHERE key IN (SELECT key FROM stored_outcomes WHERE status = 'failed' AND retryable)
    GROUP BY key HAVING arg_max(status = 'failed' AND retryable, commit_id)"""
_WITH_RETRIES = f"""
    SELECT post_id FROM (
        SELECT post_id, unnest(units) AS key FROM stored_plans SEMI JOIN plan_digests USING (stage, basis))
    WHERE key IN ({_TO_RETRY})"""


@dataclass(frozen=True)
class Remaining:
    post_ids: pa.ChunkedArray
    tally: Tally | None = None
    """The last build's, if nothing at all has changed."""


def remaining_posts(
    workspace: Workspace, settings: str, digests: Mapping[str, str], stages: Sequence[Stage]
) -> Remaining | None:
    """The posts that were imported since, or have a failure worth another try. None if any post may need work."""
    last = workspace.manifest.finished_builds.get(settings)
    if not last:
        return None
    if _counts(workspace, digests, last.run_id) != (last.outcomes, last.plans):
        return None
    # Work that other commands did in a stage that also runs alone changes no plan.
    names = {IMPORT_STAGE, *digests} - {stage.name for stage in stages if stage.also_runs_alone}
    later = workspace.count_stored("outcomes", (pc.field("run_id") > last.run_id) & pc.field("stage").isin(names))
    given: dict[str, Any] = {
        "since": string_table(run_id=[last.run_id]),
        "plan_digests": string_table(stage=digests, basis=digests.values()),
        "stages": string_table(stage=names),
    }
    if later and len(workspace.query(_MORE_THAN_POSTS, **given)):
        return None
    if not later and not last.has_retries:
        tally = {name: Counter({(s, r): n for s, r, n in ends}) for name, ends in last.tally.items()}
        return Remaining(pa.chunked_array([], pa.string()), tally)
    needs_work = "run_id > (FROM since)" + f" OR post_id IN ({_WITH_RETRIES})" * last.has_retries
    return Remaining(post_ids_of(workspace, needs_work, **given))


def with_this_build(
    workspace: Workspace, settings: str, run_id: str, tally: Tally, has_retries: bool
) -> dict[str, FinishedBuild]:
    """The manifest's `finished_builds`, once every unit of every post has an outcome."""
    outcomes, plans = _counts(workspace, workspace.manifest.plan_digests, run_id)
    ends = {}
    for stage, counts in tally.items():
        failed = [(status, reason, units) for (status, reason), units in counts.items() if status == "failed"]
        reused = counts.total() - sum(units for *_, units in failed)
        ends[stage] = [("reused", None, reused)] * bool(reused) + failed
    latest = FinishedBuild(run_id=run_id, outcomes=outcomes, plans=plans, has_retries=has_retries, tally=ends)
    others = [item for item in workspace.manifest.finished_builds.items() if item[0] != settings]
    return dict([*others, (settings, latest)][-MOST_KEPT:])


def _counts(workspace: Workspace, digests: Mapping[str, str], run_id: str) -> tuple[int, int]:
    """The outcomes up to a run, and the plans of these settings. A plan digest belongs to one stage."""
    return (
        workspace.count_stored("outcomes", pc.field("run_id") <= run_id),
        workspace.count_stored("plans", pc.field("basis").isin(list(digests.values()))),
    )
