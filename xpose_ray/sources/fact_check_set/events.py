"""Clusters texts into events in one pass."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from xpose_ray.text.duplicates import content_terms

TEXTS_AT_ONCE = 256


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
