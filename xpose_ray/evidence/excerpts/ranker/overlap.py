"""Which of a query's terms each sentence of a page holds, and so which sentences to look at first."""

from collections.abc import Sequence

import numpy as np

from xpose_ray.text.key_terms import stems

# Each pick takes a pass over the page; after this many, the order of the rest matters little.
_CAREFUL_PICKS = 32
_COVERED_TERM_WORTH = 0.7
_NEIGHBOUR_BONUS = 0.2
_LEAD_BONUS = 0.2


class Overlap:
    """One query against one page of at least one sentence."""

    def __init__(self, query: str, sentences: Sequence[str]) -> None:
        self.query = stems(query)
        self.sentences = [stems(sentence) for sentence in sentences]
        self._holders: dict[str, list[int]] = {stem: [] for stem in self.query}
        for index, sentence in enumerate(self.sentences):
            for stem in self._holders.keys() & sentence:
                self._holders[stem].append(index)
        # BM25's inverse frequency, within the page: a word found all over it points at no one sentence.
        self.rarity = {
            stem: float(np.log((len(sentences) + 1) / (len(holders) + 0.5))) for stem, holders in self._holders.items()
        }

    def best_first(self) -> list[int]:
        """Orders every sentence, favouring rare terms not yet covered, neighbours of earlier picks and the lead."""
        lengths = np.array([len(sentence) for sentence in self.sentences])
        brevity = 1 / (0.75 + 0.25 * lengths / max(lengths.mean(), 1))
        worth = dict(self.rarity)
        gains = np.zeros(len(lengths))
        for stem, holders in self._holders.items():
            gains[holders] += worth[stem]
        bonus = _LEAD_BONUS * (gains * brevity).max() / (1 + np.arange(len(lengths)) / 3)
        picks: list[int] = []
        for _ in range(min(_CAREFUL_PICKS, len(lengths))):
            pick = int((gains * brevity + bonus).argmax())
            picks.append(pick)
            bonus[pick] = -np.inf
            bonus[max(pick - 1, 0) : pick + 2] += _NEIGHBOUR_BONUS * gains[pick] * brevity[pick]
            for stem in sorted(worth.keys() & self.sentences[pick]):
                gains[self._holders[stem]] -= (1 - _COVERED_TERM_WORTH) * worth[stem]
                worth[stem] *= _COVERED_TERM_WORTH
        rest = np.argsort(-(gains * brevity + bonus), kind="stable")[: len(lengths) - len(picks)]
        return picks + rest.tolist()
