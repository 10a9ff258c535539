"""Scores of predictions on test posts, whole and in the subsets that the papers report.

S seeds, N posts.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xpose_ray.datasets.content_set import ContentSet, inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.threads import read_replies
from xpose_ray.errors import SetupError
from xpose_ray.training.calibration import reliability
from xpose_ray.training.metrics import bootstrap_interval, paired_difference, scores
from xpose_ray.training.models import Model

Result = dict[str, Any]

LEAST_POSTS_OF_A_LANGUAGE = 10


def require_test(posts: PostSet) -> None:
    if not posts.rows["test"]:
        remedy = "set data.split=random" if posts.split_method == "given" else "raise data.test_share"
        raise SetupError(f"The {posts.split_method} split has no test posts. Add some, or {remedy}.")


def heading(name: str, posts: PostSet) -> Result:
    sizes = {split: len(rows) for split, rows in posts.rows.items()}
    return {"name": name, "split": posts.split_method, "past_only": posts.config.data.past_only, "posts": sizes}


def score_models(posts: PostSet, models: Sequence[Model]) -> Result:
    """One model for each seed."""
    rows = posts.rows["test"]
    probabilities = np.stack([model.probabilities(posts, rows) for model in models])
    on_the_side = np.isin(posts.classes, posts.misleading)
    probability = models[0].calibrate(probabilities[0])[:, on_the_side].sum(axis=1)
    measured = reliability(probability, on_the_side[posts.labels[rows]])
    return {
        **score_predictions(posts, rows, probabilities.argmax(2)),
        "reliability": {"calibrated": bool(models[0].card.get("calibration")), **measured},
        "by_reply_minutes": early_scores(posts, rows, models),
        "history": models[0].card.get("history", []),
    }


def answers_of(models: Sequence[Model], posts: PostSet, rows: Sequence[int]) -> np.ndarray:
    """Classes [S, N]."""
    return np.stack([model.probabilities(posts, rows).argmax(axis=1) for model in models])


def early_answers(posts: PostSet, rows: Sequence[int], models: Sequence[Model]) -> dict[str, np.ndarray]:
    """The classes [models, rows] given at each of `evaluate.reply_minutes` that `data` allows, and with all.

    Empty if the models read no replies, or if no reply is known to be so many minutes later than its post.
    """
    shown = inputs_for(posts, models[0].detector_settings)
    if not (isinstance(shown, ContentSet) and any(_has_timed_replies(shown, row) for row in rows)):
        return {}
    data = posts.config.data
    limit = data.replies_within_minutes
    cuts = {str(m): m for m in sorted(posts.config.evaluate.reply_minutes) if limit is None or m < limit}
    answers, done = defaultdict(list), 0
    for examples in models[0].inputs(posts, rows):
        own = [shown.posts[row] for row in rows[done : done + len(examples)]]
        replies, done = read_replies(posts.workspace, own), done + len(examples)
        for name, minutes in (cuts | {"all" if limit is None else f"{limit:g}": limit}).items():
            cut = data.model_copy(update={"replies_within_minutes": minutes})
            earlier = replace(examples, content=shown.content(own, replies, cut))
            answers[name].append(np.stack([model.predict(earlier).argmax(axis=1) for model in models]))
    return {name: np.concatenate(chunks, axis=1) for name, chunks in answers.items()}


def _has_timed_replies(posts: ContentSet, row: int) -> bool:
    post = posts.posts[row]
    latest_at = posts.replies.get(post["post_id"], {}).get("latest_at")
    return bool(latest_at and post["posted_at"] and latest_at >= post["posted_at"])


def early_scores(posts: PostSet, rows: Sequence[int], models: Sequence[Model]) -> dict[str, Result]:
    return {minutes: summary(posts, rows, own) for minutes, own in early_answers(posts, rows, models).items()}


def score_predictions(posts: PostSet, rows: Sequence[int], predicted: np.ndarray) -> Result:
    """`predicted` [S, N] holds a class for each of the rows. Languages come commonest first, if there are several."""

    def within(subsets: dict[str, np.ndarray], least_posts: int) -> dict[str, Result]:
        large = {name: keep for name, keep in subsets.items() if keep.sum() >= least_posts}
        return {name: summary(posts, np.array(rows)[keep].tolist(), predicted[:, keep]) for name, keep in large.items()}

    own, on_the_side = [posts.posts[row] for row in rows], np.isin(posts.classes, posts.misleading)
    helpfulness = np.array([post["helpfulness"] or 0 for post in own])
    helpful = {str(least): helpfulness >= least for least in posts.config.evaluate.helpfulness_thresholds}
    languages = np.array([post["language"] or "" for post in own])
    written_in = {name: languages == name for name, _ in Counter(filter(None, languages.tolist())).most_common()}
    sides = on_the_side[posts.labels[rows]], on_the_side[predicted]
    return {
        "test": summary(posts, rows, predicted),
        "by_helpfulness": within(helpful, 1),
        "by_language": within(written_in, LEAST_POSTS_OF_A_LANGUAGE) if len(written_in) > 1 else {},
        "by_kind": by_kind([post["label"] for post in own], *sides, groups_of(posts, rows)),
    }


def summary(posts: PostSet, rows: Sequence[int], predicted: np.ndarray) -> Result:
    return summarise(posts.labels[rows], predicted, len(posts.classes), groups_of(posts, rows))


def lead(posts: PostSet, rows: Sequence[int], ours: np.ndarray, theirs: np.ndarray) -> Result:
    return paired_difference(posts.labels[rows], ours, theirs, len(posts.classes), groups_of(posts, rows))


def groups_of(posts: PostSet, rows: Sequence[int]) -> np.ndarray:
    """Posts of one article or event are right or wrong together, so intervals resample them together."""
    return np.array([str(post["group_id"] or (post["post_id"],)) for post in (posts.posts[row] for row in rows)])


def by_kind(labels: Sequence[str], misleading: np.ndarray, called: np.ndarray, groups: np.ndarray) -> dict[str, Result]:
    """VERITE's protocols: where posts mislead in several ways, each way is scored against the posts that do not."""
    names = np.array(labels)
    subsets = {str(kind): ~misleading | (names == kind) for kind in np.unique(names[misleading])}
    if len(subsets) < 2:
        return {}
    return {kind: summarise(misleading[keep], called[:, keep], 2, groups[keep]) for kind, keep in subsets.items()}


def summarise(labels: np.ndarray, predicted: np.ndarray, classes: int, groups: np.ndarray) -> Result:
    """Means over the seeds, and their sample `deviation`, which one seed does not have."""
    each = [scores(labels, one_seed, classes) for one_seed in predicted]
    by_seed = {name: [one_seed[name] for one_seed in each] for name in each[0]}
    return {
        "posts": len(labels),
        **{name: np.mean(values, axis=0).tolist() for name, values in by_seed.items()},
        "deviation": {name: np.std(v, axis=0, ddof=1).tolist() for name, v in by_seed.items()} if each[1:] else None,
        "macro_f1_by_seed": by_seed["macro_f1"],
        "interval": bootstrap_interval(labels, predicted, classes, groups=groups),
    }
