"""Sentence vectors that are kept, since many posts find the same page and a post has many pages."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from xpose_ray.common.kept_models import kept
from xpose_ray.encoders.pretrained import HfTextTower
from xpose_ray.encoders.settings import TextModel
from xpose_ray.encoders.towers import unit_vectors
from xpose_ray.workspace.workspace import well_formed

# About 50 MiB with the default encoder.
MAX_KEPT = 2**15


class SentenceVectors:
    def __init__(self, encoder: TextModel) -> None:
        self._tower = HfTextTower(encoder, prefer_int8=True)
        self._kept: OrderedDict[str, np.ndarray] = OrderedDict()

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width], each of length 1."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._kept]:
            vectors = unit_vectors(self._tower.embed_texts(well_formed(new)))
            self._kept.update(zip(new, vectors, strict=True))
        for text in texts:
            self._kept.move_to_end(text)
        found = np.stack([self._kept[text] for text in texts])
        while len(self._kept) > MAX_KEPT:
            self._kept.popitem(last=False)
        return found


@kept
def sentence_vectors(encoder: TextModel) -> SentenceVectors:
    """One for the process, which the search and the ranker share, and which a later `check` finds loaded."""
    return SentenceVectors(encoder)
