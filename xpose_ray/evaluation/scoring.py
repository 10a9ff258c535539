"""Scores of predictions on test posts, whole and in the subsets that the papers report.

S seeds, N posts.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpose_ray.common.plain_text import counted
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.early_detection import early_answers
from xpose_ray.training.calibration import reliability
from xpose_ray.training.metrics import bootstrap_interval, scores
from xpose_ray.training.models import Model

Result = dict[str, Any]

LEAST_POSTS_OF_A_LANGUAGE = 10
FEW_TEST_POSTS = 30


def require_test(posts: PostSet) -> None:
    if not posts.rows["test"]:
        remedy = "set data.split=random" if posts.split_method == "given" else "raise data.test_share"
        raise SetupError(f"The {posts.split_method} split has no test posts. Add some, or {remedy}.")


def cautions(posts: PostSet) -> list[str]:
    tested = len(posts.rows["test"])
    caution = f"The test split has only {counted(tested, 'post')}, so its scores say little."
    return [caution] if tested < FEW_TEST_POSTS else []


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


def early_scores(posts: PostSet, rows: Sequence[int], models: Sequence[Model]) -> dict[str, Result]:
    labels, groups, answers = posts.labels[rows], groups_of(posts, rows), early_answers(posts, rows, models)
    return {minutes: summarise(labels, own, len(posts.classes), groups) for minutes, own in answers.items()}


def score_predictions(posts: PostSet, rows: Sequence[int], predicted: np.ndarray) -> Result:
    """`predicted` [S, N] holds a class for each of the rows."""
    labels, classes = posts.labels[rows], len(posts.classes)
    languages = np.array([posts.posts[row]["language"] or "" for row in rows])
    helpfulness = np.array([posts.posts[row]["helpfulness"] or 0 for row in rows])
    subsets = {str(least): helpfulness >= least for least in posts.config.evaluate.helpfulness_thresholds}
    on_the_side = np.isin(posts.classes, posts.misleading)
    groups, kinds = groups_of(posts, rows), [posts.posts[row]["label"] for row in rows]
    return {
        "test": summarise(labels, predicted, classes, groups),
        "by_helpfulness": {
            least: summarise(labels[keep], predicted[:, keep], classes, groups[keep])
            for least, keep in subsets.items()
            if keep.any()
        },
        "by_language": by_language(languages, labels, predicted, classes, groups),
        "by_kind": by_kind(kinds, on_the_side[labels], on_the_side[predicted], groups),
    }


def groups_of(posts: PostSet, rows: Sequence[int]) -> np.ndarray:
    """Posts of one article or event are right or wrong together, so intervals resample them together."""
    return np.array([str(post["group_id"] or (post["post_id"],)) for post in (posts.posts[row] for row in rows)])


def by_language(
    languages: np.ndarray, labels: np.ndarray, predicted: np.ndarray, classes: int, groups: np.ndarray
) -> dict[str, Result]:
    """Commonest first, where the posts are in several."""
    counts = Counter(filter(None, languages.tolist())).most_common()
    subsets = {name: languages == name for name, count in counts if count >= LEAST_POSTS_OF_A_LANGUAGE}
    if len(counts) < 2:
        return {}
    return {name: summarise(labels[keep], predicted[:, keep], classes, groups[keep]) for name, keep in subsets.items()}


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
