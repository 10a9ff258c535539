"""Joins posts to the fact-checks of their claims, and labels them by the ratings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from urllib.parse import unquote

from xpose_ray.errors import ItemError
from xpose_ray.sources.fact_check_set.candidates import Candidate
from xpose_ray.sources.fact_check_set.ratings import LEAVE_OUT, Ratings
from xpose_ray.sources.post_rows import Post
from xpose_ray.text.terms import terms
from xpose_ray.workspace.units import Row

_TRACKING = ("utm_", "fbclid=", "gclid=")


class Labeller:
    def __init__(self, fact_checks: Iterable[Row], ratings: Ratings) -> None:
        self._ratings = ratings
        self._by_article: dict[str, list[Row]] = defaultdict(list)
        self._by_claim: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(fact_checks, key=lambda row: (row["fact_check_url"], row["claim"] or "")):
            self._by_article[article_of(row["fact_check_url"])].append(row)
            if words := _words(row["claim"]):
                self._by_claim[words].append(row)

    def ratings_of(self, candidate: Candidate) -> list[str | None]:
        own = candidate.post.label
        return [own] if own else [row["rating"] for row in self._fact_checks(candidate)]

    def labelled(self, candidate: Candidate) -> Post:
        """The post with its class, and its fact-checks in `extra`. Raises ItemError with why it has none."""
        labels = set(map(self._ratings.label, self.ratings_of(candidate)))
        if not labels:
            raise ItemError("fact_check_not_listed" if candidate.url else "no_fact_check")
        if None in labels:
            raise ItemError("rating_unknown")
        if len(labels) > 1:
            raise ItemError("ratings_disagree")
        if labels == {LEAVE_OUT}:
            raise ItemError("rating_left_out")
        found = [
            {name: row[name] for name in ("fact_check_url", "claim", "rating")} for row in self._fact_checks(candidate)
        ]
        return replace(candidate.post, label=labels.pop(), extra={**candidate.post.extra, "fact_checks": found})

    def _fact_checks(self, candidate: Candidate) -> Sequence[Row]:
        """Claims match word for word only: a near match could be the claim's denial."""
        words = _words(candidate.claim or candidate.post.text)
        if not candidate.url:
            return self._by_claim.get(words, ())
        of_article = self._by_article.get(article_of(candidate.url), [])
        return [row for row in of_article if _words(row["claim"]) == words] or of_article


def article_of(url: str) -> str:
    """The address without what differs between two links to one article."""
    address, _, query = url.partition("#")[0].partition("?")
    host, _, path = address.split("://", 1)[-1].partition("/")
    fields = sorted(field for field in query.split("&") if field and not field.startswith(_TRACKING))
    return f"{host.lower().removeprefix('www.')}/{unquote(path).rstrip('/')}?{'&'.join(fields)}"


def _words(text: str | None) -> str:
    return " ".join(terms(text or ""))
