"""Cuts a long page down to the sentences most worth showing for a query, with no model."""

from collections.abc import Iterable, Sequence

from xpose_ray.evidence.excerpts.ranker.overlap import Overlap
from xpose_ray.text.posts import plain_query

# The rest of the budget goes first to their neighbours, which say who "she" is and when "that day" was.
_BEST_MATCHES_SHARE = 0.6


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
