"""What a score must be read against: answers that use no evidence, and the leaks that the data still has."""

from collections.abc import Sequence

import numpy as np

from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.audit.audited_set import AuditedSet
from xpose_ray.evaluation.audit.leaks import LEAKS_AMONG_POSTS, LEAKS_IN_EVIDENCE, find_leaks
from xpose_ray.evaluation.audit.shortcuts import sample, try_shortcuts
from xpose_ray.evaluation.scoring import Result, lead, summary

BASELINES = ("majority", "text_alone")


def without_evidence(config: Config) -> Config:
    return with_overrides(config, {"detector.m": 0, "detector.m_visual": 0})


def evidence_worth(posts: PostSet, rows: Sequence[int], answers: np.ndarray, unaided: np.ndarray) -> Result:
    """The scores of the detector that was trained without evidence, and what the evidence adds to them."""
    return summary(posts, rows, unaided) | {"gain_from_evidence": lead(posts, rows, answers, unaided)}


def baselines(
    name: str, posts: PostSet, reads_evidence: bool, elsewhere: tuple[PostSet, Sequence[int]] | None = None
) -> Result:
    """Fitted on the training posts, and scored on the test posts or on the rows of another set."""
    tested, rows = elsewhere or (posts, posts.rows["test"])
    train = sample([posts.posts[row] for row in posts.rows["train"]])
    classes = [posts.class_of(post) for post in train]
    # Another set's posts are scored as misleading or not.
    labels = np.array([int(each in posts.misleading) if elsewhere else posts.classes.index(each) for each in classes])
    audited = AuditedSet(tested.workspace, tested.config, tested)
    leaks = ({} if elsewhere else LEAKS_AMONG_POSTS) | (LEAKS_IN_EVIDENCE if reads_evidence else {})
    found, not_measured = find_leaks(audited, leaks)
    names = BASELINES if len(set(classes)) > 1 else BASELINES[:1]
    answers, reasons = try_shortcuts(audited, names, train, labels, [tested.posts[row] for row in rows])
    scores = {baseline: summary(tested, rows, predicted[None]) for baseline, (_, predicted) in answers.items()}
    return {"name": name, "scores": scores, "leaks": found, "not_measured": not_measured | reasons}
