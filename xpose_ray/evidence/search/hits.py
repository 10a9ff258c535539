"""A search result, and how several lists of them become one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import zip_longest


@dataclass(frozen=True)
class Hit:
    provider: str
    query: str | None
    """The text searched for, or the blob of the image."""
    url: str | None
    title: str | None = None
    snippet: str | None = None
    image_url: str | None = None
    image: str | None = None
    page_id: str | None = None
    """Set when the provider already has the page."""
    published_at: datetime | None = None
    """The date that the provider gives for the page."""
    fact_check_rating: str | None = None
    """Set when the provider knows the page to be a fact-check."""
    regions: Sequence[float] | None = None
    """Set when `image` was verified to show the same photo: where it is in the post's image, and then in this one."""


def by_tier(rankings: Iterable[Sequence[Hit]]) -> Iterator[Hit]:
    """Every list's first, then every list's second, since the scores of different providers do not compare."""
    return (hit for tier in zip_longest(*rankings) for hit in tier if hit)


def interleave(rankings: Iterable[Sequence[Hit]], limit: int | None = None) -> list[Hit]:
    """By tier, with each page once."""
    distinct: dict[object, Hit] = {}
    for hit in by_tier(rankings):
        identity = hit.url.partition("#")[0] if hit.url else (hit.page_id, hit.title, hit.snippet)
        if (first := distinct.setdefault(identity, hit)) is not hit:
            # A fact-check or a verified photo stays one, whoever found it first. Of two dates the later is safe.
            distinct[identity] = replace(
                hit if hit.regions and not first.regions else first,
                published_at=max(filter(None, (first.published_at, hit.published_at)), default=None),
                fact_check_rating=first.fact_check_rating or hit.fact_check_rating,
            )
    return list(distinct.values())[:limit]
