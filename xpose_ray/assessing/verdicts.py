"""Turns assessments into verdicts that know their limits, and keeps them in the `verdicts` table."""

from collections.abc import Iterable
from dataclasses import replace

from xpose_ray.assessing.assessment import Assessment, Assessor
from xpose_ray.assessing.influence import assess, assessor_of
from xpose_ray.assessing.problems import problems_of
from xpose_ray.config.schema import VerdictSettings
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.post_set import POSTS_AT_ONCE, PostSet
from xpose_ray.engine.scope import in_groups
from xpose_ray.library.outdated import mark_assessed
from xpose_ray.training.models import Model
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.labels import UNSURE
from xpose_ray.workspace.units import Outcome, Row, Unit

STAGE = "verdicts"


def predict_verdicts(posts: PostSet, model: Model) -> list[Row]:
    """A model that reads evidence passes over the unlabelled posts that are not built."""
    passed_over = [post["unfinished"] and not (post["label"] or model.reads) for post in posts.posts]
    if any(passed_over):
        only = [post["post_id"] for post, passed in zip(posts.posts, passed_over, strict=True) if not passed]
        posts = PostSet(posts.workspace, posts.config, only, posts.embedder)
    posts = inputs_for(posts, model.detector_settings)
    return record_verdicts(posts, assessor_of(model), assess(posts, range(len(posts.posts)), model))


def record_verdicts(posts: PostSet, assessor: Assessor, assessments: Iterable[Assessment]) -> list[Row]:
    """Takes an assessment of each of the posts. A verdict that is already a post's latest is not written again."""
    workspace, settings = posts.workspace, posts.config.verdicts
    recipe = digest(assessor.name, assessor.recipe, settings.unsure_from, settings.unsure_to)
    verdicts = []
    with workspace.writing() as run_id:
        latest = set(workspace.query("SELECT key FROM latest_verdicts")["key"].to_pylist())
        failed = problems_of(workspace, [post["post_id"] for post in posts.posts])
        troubled = {problem["post_id"] for problem in failed if problem["stage"] != STAGE}
        pending = {problem["post_id"] for problem in failed if problem["stage"] != STAGE and problem["retryable"]}
        for batch in in_groups(enumerate(assessments), POSTS_AT_ONCE):
            results = []
            for row, assessment in batch:
                post = posts.posts[row]
                if post["post_id"] in {"no_evidence": troubled, "not_enough": pending}.get(assessment.lacks or "", ()):
                    # What failed might have been evidence, so it is not known that there is none.
                    assessment = replace(assessment, lacks="not_built")
                verdicts.append(_verdict(post, assessor, assessment, settings))
                answer = [
                    verdicts[-1]["reason"],
                    verdicts[-1]["probability"] is None,
                    *filter(None, [assessment.verdict]),
                ]
                key = digest(recipe, post["post_id"], post["content_id"], posts.seen(row), answer)
                outcome = Outcome("ok", rows={STAGE: verdicts[-1:]}, errors=list(filter(None, [assessment.error])))
                results.append((Unit(key, recipe, post["post_id"]), outcome))
            workspace.publish(run_id, STAGE, [result for result in results if result[0].key not in latest])
        mark_assessed(workspace, run_id, [post["post_id"] for post in posts.posts])
    return verdicts


def _verdict(post: Row, by: Assessor, assessment: Assessment, settings: VerdictSettings) -> Row:
    # With nothing to go by, a model's figure is only its prior.
    chances = {} if assessment.lacks else dict(zip(by.classes, assessment.probabilities or (), strict=False))
    probability = sum(chances[name] for name in by.misleading) if chances else None
    verdict, reason = UNSURE, None
    if assessment.lacks:
        reason = assessment.lacks
    elif assessment.verdict:
        verdict = assessment.verdict
    elif probability is None:
        reason = "judge_failed" if assessment.error else "no_judge"
    elif settings.unsure_from < probability < settings.unsure_to:
        reason = "uncertain"
    else:
        side = [name for name in chances if (name in by.misleading) == (probability >= settings.unsure_to)]
        verdict = max(side or chances, key=chances.__getitem__)
    excerpts = [
        {"page_id": item["page_id"], "route": item["route"], "text": item["text"], "influence": influence}
        for item, influence in zip(assessment.evidence, assessment.influences, strict=True)
    ]
    return {
        "post_id": post["post_id"],
        "content_id": post["content_id"],
        "probabilities": [{"label": name, "probability": chance} for name, chance in chances.items()],
        "probability": probability,
        "calibrated": bool(chances) and by.calibrated and not by.has_learnt(post["content_id"]),
        "verdict": verdict,
        "reason": reason,
        "model": by.name,
        "excerpts": sorted(excerpts, key=lambda excerpt: -abs(excerpt["influence"] or 0)),
    }
