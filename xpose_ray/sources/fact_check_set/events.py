"""Clusters posts into events, and divides the events among train, validation and test."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from xpose_ray.sources.post_rows import Post
from xpose_ray.text.duplicates import content_terms
from xpose_ray.workspace.keys import digest

TEXTS_AT_ONCE = 256
SHARES = {"train": 8, "validation": 1, "test": 1}


def cluster_events(texts: Sequence[str], min_similarity: float) -> np.ndarray:
    """An event number for each text. In order, each joins the event whose centroid is nearest, or starts one."""
    term_lists = list(map(content_terms, texts))
    if not any(term_lists):
        return np.arange(len(texts))
    vectors = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(term_lists)
    events = np.zeros(len(texts), np.int64)
    # No centroid is stored. A text's product with the sum of an event's vectors is the sum of its products with each.
    squared_lengths, count = np.zeros(len(texts)), 0
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        end = start + TEXTS_AT_ONCE
        for text, with_texts in enumerate((vectors[start:end] @ vectors[:end].T).toarray(), start):
            products = np.bincount(events[:text], with_texts[:text], minlength=count + 1)
            cosines = products / np.sqrt(squared_lengths[: count + 1].clip(1e-12))
            nearest = int(cosines.argmax())
            event = nearest if cosines[nearest] >= min_similarity - 1e-9 else count
            events[text], count = event, max(count, event + 1)
            squared_lengths[event] += 2 * products[event] + with_texts[text]
    return events


def split_events(posts: Sequence[Post], earlier: Mapping[str, str]) -> dict[str | None, str]:
    """The split of each `group_id`, 8:1:1 in each class as nearly as whole events allow.

    An event stays where its posts were `earlier`. One that now spans splits goes to the first of them, so that no
    post that a model has learnt from is ever tested on.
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
