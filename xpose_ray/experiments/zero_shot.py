"""Posts assessed by a judge that has seen no labels."""

from collections.abc import Sequence

from xpose_ray.errors import ItemError
from xpose_ray.evidence.judge_settings import JudgeSettings
from xpose_ray.experiments.assessment import Assessment, Assessor, distinct
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.models import ModelPins
from xpose_ray.progress import Progress
from xpose_ray.stages.base import Group
from xpose_ray.stages.judge import JudgeStage
from xpose_ray.stages.planner import missing_units
from xpose_ray.stages.runner import Runner
from xpose_ray.vlm.meter import SPENDING_CAP
from xpose_ray.workspace.labels import BINARY_CLASSES
from xpose_ray.workspace.units import Row


def assess_zero_shot(
    posts: PostSet,
    rows: Sequence[int],
    settings: JudgeSettings,
    runner: Runner,
    progress: Progress,
    needs_quotes: bool = False,
) -> tuple[Assessor, list[Assessment]]:
    """With `needs_quotes`, the judge is not asked about a post that has none."""
    evidence = [distinct(posts.evidence[posts.posts[row]["post_id"]])[: settings.max_quotes] for row in rows]
    if settings.kind == "none":
        nobody = Assessor("none", "none", BINARY_CLASSES, BINARY_CLASSES[1:], calibrated=False)
        return nobody, [_assessment(None, items) for items in evidence]

    workspace = posts.workspace
    with workspace.writing() as run_id:
        pins = ModelPins(workspace.manifest.revisions)
        stage = JudgeStage(workspace, settings, posts.config.spending, pins)
        workspace.update_manifest(revisions=pins.revisions)
        cases = [
            posts.posts[row] | {"quotes": [item["text"] for item in items]}
            for row, items in zip(rows, evidence, strict=True)
            if items or not needs_quotes
        ]
        plan = stage.plan(Group(workspace, cases))
        units = {unit.key: unit for (unit,) in plan.values()}
        if missing := missing_units(workspace, units, run_id, posts.config.run.retry_failed):
            stage.check_setup()
            runner.check_fit([stage])
            progress.follow(stage.name, len(missing), runner.run(stage, stage.batches(missing), run_id, None))
    judged = {row["post_id"]: row for row in workspace.current("judgements", keys=units).to_pylist()}
    failed = {row["item_id"]: row for row in workspace.current("failures", keys=units).to_pylist()}

    assessments = []
    for post_id, items in zip((posts.posts[row]["post_id"] for row in rows), evidence, strict=True):
        error = None
        if post_id in failed:
            error = ItemError(*(failed[post_id][name] for name in ("reason", "detail", "retryable")))
        elif post_id in plan and post_id not in judged:
            error = ItemError(SPENDING_CAP, "raise spending.cap_usd to have it judged", retryable=True)
        assessments.append(_assessment(judged.get(post_id), items, error))
    judge = Assessor(f"zero-shot {stage.summary}", stage.recipe, BINARY_CLASSES, BINARY_CLASSES[1:], calibrated=False)
    return judge, assessments


def _assessment(judgement: Row | None, items: Sequence[Row], error: ItemError | None = None) -> Assessment:
    lacks = None if items else "no_evidence"
    if not judgement:
        return Assessment(None, items, [None] * len(items), error, lacks)
    chance = judgement["probability"]
    return Assessment([1 - chance, chance], items, judgement["influences"], lacks=lacks)
