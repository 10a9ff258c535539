"""Divides events among train, validation and test, 8:1:1 in each class as nearly as whole events allow."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.keys import digest

SHARES = {"train": 8, "validation": 1, "test": 1}


def split_events(posts: Sequence[Post], earlier: Mapping[str, str]) -> dict[str | None, str]:
    """The split of each `group_id`. `earlier` has the splits that posts were given before, by `post_id`.

    An event stays where it was. One that now spans splits goes to the first of them, so that no post that a model has
    learnt from is ever tested on.
    """
    classes: dict[str | None, Counter[str | None]] = defaultdict(Counter)
    had = defaultdict(set)
    for post in posts:
        classes[post.group_id][post.label] += 1
        had[post.group_id].add(earlier.get(post.post_id))
    splits = {event: kept for event in classes if (kept := next((s for s in SHARES if s in had[event]), None))}
    filled: dict[str, Counter[str | None]] = {split: Counter() for split in SHARES}
    for event, split in splits.items():
        filled[split] += classes[event]

    # Sainte-Laguë's rule. The largest go first, so that the small ones can even out the shares.
    for event in sorted(classes.keys() - splits.keys(), key=lambda event: (-classes[event].total(), digest(event))):
        fullness = {
            split: sum(n * (filled[split][label] + n / 2) for label, n in classes[event].items()) / share
            for split, share in SHARES.items()
        }
        splits[event] = min(fullness, key=fullness.__getitem__)
        filled[splits[event]] += classes[event]
    return splits
