"""Batches texts of like length together, so that little work goes into padding."""

from collections.abc import Callable, Sequence

import numpy as np

MAX_BATCH_TOKENS = 8192
MAX_PADDING_SHARE = 0.1


def embed_by_length(lengths: Sequence[int], embed_rows: Callable[[list[int]], np.ndarray]) -> np.ndarray:
    """Calls `embed_rows` on batches of row numbers, shortest first, and returns the vectors in the original order."""
    batches: list[list[int]] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        tokens += lengths[row]
        padded = lengths[row] * (len(batches[-1]) + 1) if batches else 0
        if batches and padded <= MAX_BATCH_TOKENS and padded - tokens <= MAX_PADDING_SHARE * padded:
            batches[-1].append(row)
        else:
            batches.append([row])
            tokens = lengths[row]
    vectors = np.concatenate([embed_rows(rows) for rows in batches])
    return vectors[np.argsort(np.concatenate(batches))]
