"""How well trained models do before most replies have come."""

from collections.abc import Sequence

import numpy as np

from xpose_ray.experiments.content_set import ContentSet, shown_to
from xpose_ray.experiments.models import Model
from xpose_ray.experiments.post_set import PostSet


def early_answers(posts: PostSet, rows: Sequence[int], models: Sequence[Model]) -> dict[int, np.ndarray]:
    """The classes [models, rows] given at each of `evaluate.reply_minutes`.

    Empty if the models read no replies, or if no reply is known to be so many minutes later than its post.
    """
    shown = shown_to(posts, models[0].detector_settings)
    if not (isinstance(shown, ContentSet) and timed_replies(shown, rows)):
        return {}
    answers = {}
    for minutes in sorted(posts.config.evaluate.reply_minutes):
        earlier = posts.under({"data.replies_within_minutes": minutes})
        answers[minutes] = np.stack([model.probabilities(earlier, rows).argmax(axis=1) for model in models])
    return answers


def timed_replies(posts: ContentSet, rows: Sequence[int]) -> int:
    dated = (posts.posts[row]["post_id"] for row in rows if posts.posts[row]["posted_at"])
    return sum(posts.replies[post_id]["dated"] for post_id in dated if post_id in posts.replies)
