"""A search result, and how several lists of them become one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

Route = Literal["text", "image"]
ROUTES: tuple[Route, ...] = ("text", "image")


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


def interleave(rankings: Iterable[Sequence[Hit]], limit: int) -> list[Hit]:
    """Every list's first, then every list's second, without repeats: scores of different providers do not compare."""
    distinct: dict[object, Hit] = {}
    for tier in zip_longest(*rankings):
        for hit in filter(None, tier):
            distinct.setdefault(hit.url.partition("#")[0] if hit.url else (hit.page_id, hit.title, hit.snippet), hit)
    return list(distinct.values())[:limit]
