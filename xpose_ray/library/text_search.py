"""Finds the library's texts by their words and by their meaning."""

from collections import Counter

from xpose_ray.encoders.settings import TextModel
from xpose_ray.library.index import LibraryIndex, embed_texts
from xpose_ray.text.posts import plain_query, sentences_of

MIN_COSINE = 0.45
# The usual constant of reciprocal rank fusion.
_RANK_OFFSET = 60


class TextSearch:
    def __init__(self, index: LibraryIndex) -> None:
        self.words, self._vectors = index.words(), index.vectors()
        self.encoder = index.encoder if isinstance(index.encoder, TextModel) else None

    def by_words(self, text: str, limit: int) -> dict[str, float]:
        return self.words.search(plain_query(text), limit)

    def by_meaning(self, text: str, limit: int) -> list[str]:
        if not (self._vectors and self.encoder and (query := " ".join(sentences_of(text)))):
            return []
        return self._vectors.nearest(embed_texts(self.encoder, [query]), limit, MIN_COSINE)

    def find(self, text: str, limit: int) -> list[str]:
        """Ids, with those that both searches find first."""
        scores: Counter[str] = Counter()
        for ranking in (self.by_words(text, limit), self.by_meaning(text, limit)):
            scores.update({item: 1 / (_RANK_OFFSET + rank) for rank, item in enumerate(ranking)})
        return [item for item, _ in scores.most_common(limit)]
