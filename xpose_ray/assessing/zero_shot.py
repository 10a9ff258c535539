"""Posts assessed with no labels: by their findings, or by a VLM."""

from collections.abc import Sequence
from dataclasses import replace

from xpose_ray.assessing.assessment import Assessment, Assessor, distinct
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.engine.build import run_alone
from xpose_ray.engine.runner import Runner
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings import VERDICTS
from xpose_ray.evidence.judge import JudgeSettings
from xpose_ray.vlm.meter import SPENDING_CAP
from xpose_ray.workspace.labels import BINARY_CLASSES
from xpose_ray.workspace.units import Row

NOBODY = Assessor("none", "none", BINARY_CLASSES, BINARY_CLASSES[1:], calibrated=False)
FINDING = replace(NOBODY, name="finding")


def assess_zero_shot(
    posts: PostSet,
    rows: Sequence[int],
    settings: JudgeSettings,
    runner: Runner,
    progress: Progress,
    needs_quotes: bool = False,
) -> tuple[Assessor, list[Assessment]]:
    """With `needs_quotes`, the judge is not asked about a post that has none."""
    if settings.kind != "vlm":
        return _without_a_model(posts, rows, follows_findings=settings.kind == "finding")
    evidence = [distinct(posts.evidence[posts.posts[row]["post_id"]])[: settings.max_quotes] for row in rows]
    workspace, config = posts.workspace, posts.config.model_copy(update={"judge": settings})
    stage = Context(workspace, config, ModelPins(workspace.manifest.revisions)).stage("judge")
    cases = [
        posts.posts[row] | {"quotes": [item["text"] for item in items]}
        for row, items in zip(rows, evidence, strict=True)
        if items or not needs_quotes
    ]
    plan = run_alone(stage, workspace, cases, config.run, runner, progress)
    results = workspace.results([unit.key for (unit,) in plan.values()], ["judgements", "failures"]).values()
    judged = {row["post_id"]: row for result in results for row in result["rows"].get("judgements", ())}
    failed = {row["item_id"]: row for result in results for row in result["rows"].get("failures", ())}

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


def _without_a_model(posts: PostSet, rows: Sequence[int], follows_findings: bool) -> tuple[Assessor, list[Assessment]]:
    post_ids = [posts.posts[row]["post_id"] for row in rows]
    stored = posts.workspace.current("findings", ["post_id", "finding"], about={"post_id": post_ids}).to_pylist()
    findings = {row["post_id"]: row["finding"] for row in stored if follows_findings}
    assessments = []
    for post_id in post_ids:
        items, finding = distinct(posts.evidence[post_id]), findings.get(post_id)
        if finding in VERDICTS:
            assessments.append(Assessment(None, items, [None] * len(items), verdict=VERDICTS[finding]))
        else:
            assessments.append(Assessment(None, items, [None] * len(items), lacks=finding if items else "no_evidence"))
    return FINDING if findings else NOBODY, assessments


def _assessment(judgement: Row | None, items: Sequence[Row], error: ItemError | None = None) -> Assessment:
    lacks = None if items else "no_evidence"
    if not judgement:
        return Assessment(None, items, [None] * len(items), error, lacks)
    chance = judgement["probability"]
    return Assessment([1 - chance, chance], items, judgement["influences"], lacks=lacks)
