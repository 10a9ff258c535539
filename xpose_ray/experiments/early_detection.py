"""How well trained models do before most replies have come."""

from collections.abc import Sequence

import numpy as np

from xpose_ray.experiments.content_set import ContentSet, inputs_for
from xpose_ray.experiments.models import Model
from xpose_ray.experiments.post_set import PostSet


def early_answers(posts: PostSet, rows: Sequence[int], models: Sequence[Model]) -> dict[str, np.ndarray]:
    """The classes [models, rows] given at each of `evaluate.reply_minutes` that `data` allows, and with all.

    Empty if the models read no replies, or if no reply is known to be so many minutes later than its post.
    """
    shown = inputs_for(posts, models[0].detector_settings)
    if not (isinstance(shown, ContentSet) and timed_replies(shown, rows)):
        return {}
    answers, limit = {}, posts.config.data.replies_within_minutes
    for minutes in sorted(m for m in posts.config.evaluate.reply_minutes if limit is None or m < limit):
        earlier = posts.under({"data.replies_within_minutes": minutes})
        answers[str(minutes)] = _answers(earlier, rows, models)
    return answers | {"all" if limit is None else f"{limit:g}": _answers(posts, rows, models)}


def _answers(posts: PostSet, rows: Sequence[int], models: Sequence[Model]) -> np.ndarray:
    return np.stack([model.probabilities(posts, rows).argmax(axis=1) for model in models])


def timed_replies(posts: ContentSet, rows: Sequence[int]) -> int:
    dated = (posts.posts[row]["post_id"] for row in rows if posts.posts[row]["posted_at"])
    return sum(posts.replies[post_id]["dated"] for post_id in dated if post_id in posts.replies)
