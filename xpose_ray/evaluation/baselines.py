"""What a score must be read against: answers that use no evidence, and the leaks that the data still has."""

from collections.abc import Sequence

import numpy as np

from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.audit.audited_set import AuditedSet, NotMeasurable
from xpose_ray.evaluation.audit.leaks import LEAKS_AMONG_POSTS, LEAKS_IN_EVIDENCE, find_leaks
from xpose_ray.evaluation.audit.shortcuts import SHORTCUTS, sample
from xpose_ray.evaluation.scoring import Result, groups_of, summarise
from xpose_ray.training.metrics import paired_difference

BASELINES = ("majority", "text_alone")


def without_evidence(config: Config) -> Config:
    return with_overrides(config, {"detector.m": 0, "detector.m_visual": 0})


def evidence_worth(posts: PostSet, rows: Sequence[int], answers: np.ndarray, unaided: np.ndarray) -> Result:
    """The scores of the detector that was trained without evidence, and what the evidence adds to them."""
    labels, classes, groups = posts.labels[rows], len(posts.classes), groups_of(posts, rows)
    gain = paired_difference(labels, answers, unaided, classes, groups)
    return summarise(labels, unaided, classes, groups) | {"gain_from_evidence": gain}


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
    leaks = (*(() if elsewhere else LEAKS_AMONG_POSTS), *(LEAKS_IN_EVIDENCE if reads_evidence else ()))
    findings, not_measured = find_leaks(audited, leaks)

    scores = {}
    fitted_on, asked = np.split(np.arange(len(train) + len(rows)), [len(train)])
    for baseline in BASELINES if len(set(classes)) > 1 else BASELINES[:1]:
        try:
            shortcut = SHORTCUTS[baseline](audited, [*train, *(tested.posts[row] for row in rows)])
        except NotMeasurable as error:
            not_measured[baseline] = str(error)
            continue
        answers = shortcut.predict(labels, fitted_on, asked)[None]
        scores[baseline] = summarise(tested.labels[rows], answers, len(tested.classes), groups_of(tested, rows))
    return {"name": name, "scores": scores, "leaks": findings, "not_measured": not_measured}
