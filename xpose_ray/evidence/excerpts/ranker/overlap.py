"""Which of a query's terms each sentence of a page holds, and so which sentences to look at or show first."""

from collections.abc import Iterable, Sequence

import numpy as np

from xpose_ray.text.key_terms import stems
from xpose_ray.text.posts import plain_query

# Each pick takes a pass over the page; after this many, the order of the rest matters little.
_CAREFUL_PICKS = 32
_COVERED_TERM_WORTH = 0.7
_NEIGHBOUR_BONUS = 0.2
_LEAD_BONUS = 0.2

# The rest of the budget goes first to their neighbours, which say who "she" is and when "that day" was.
_BEST_MATCHES_SHARE = 0.6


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

    def shortlist(self, size: int) -> list[int]:
        """The most promising sentences, less those that have no words or repeat a better one."""
        distinct: dict[tuple[str, ...], int] = {}
        for index in self.best_first():
            if self.sentences[index]:
                distinct.setdefault(tuple(self.sentences[index]), index)
        return list(distinct.values())[:size]


def narrow(query: str, sentences: Sequence[str], costs: Sequence[int], budget: int) -> list[int]:
    """Returns ascending indices whose costs sum to at most `budget`: all of them, if they fit.

    Otherwise they are the best lexical matches and their neighbours, or the page's lead when nothing matches.
    """
    if len(costs) != len(sentences):
        raise ValueError(f"{len(sentences)} sentences need as many costs, not {len(costs)}")
    if not sentences or sum(costs) <= budget:
        return list(range(len(sentences)))
    order = [i for i in Overlap(plain_query(query), sentences).best_first() if costs[i] <= budget]
    kept: set[int] = set()
    spent = 0

    def keep(indices: Iterable[int]) -> None:
        nonlocal spent
        for i in indices:
            if 0 <= i < len(costs) and i not in kept and spent + costs[i] <= budget:
                kept.add(i)
                spent += costs[i]

    for index in order:
        if spent >= _BEST_MATCHES_SHARE * budget:
            break
        keep([index])
    keep([neighbour for i in order if i in kept for neighbour in (i - 1, i + 1)])
    keep(order)
    return sorted(kept)
