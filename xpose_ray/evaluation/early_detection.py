"""How well trained models do before most replies have come."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xpose_ray.datasets.content_set import ContentSet, inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.threads import read_replies
from xpose_ray.training.models import Model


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
