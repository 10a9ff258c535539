"""Reads schema.org ClaimReview objects as rows of `fact_checks`."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from xpose_ray.common.dates import read_time

# A feed, a graph and a page each hold their reviews under one of these.
_CONTAINERS = ("dataFeedElement", "item", "itemListElement", "@graph", "mainEntity", "review", "hasPart")
# A host and a path. A relative link such as "index.php/a" has no host.
_BARE_ADDRESS = re.compile(r"(?://)?((?:[\w-]+\.)+(?!php|html?|aspx?)[a-z]{2,}/\S*)", re.IGNORECASE)


def claim_reviews(data: object) -> Iterator[dict[str, Any]]:
    """The ClaimReview objects in any JSON-LD."""
    waiting = [data]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += reversed(item)
        elif isinstance(item, dict) and ("claimReviewed" in item or "ClaimReview" in str(item.get("@type"))):
            yield item
        elif isinstance(item, dict):
            waiting += [item.get(name) for name in _CONTAINERS]


def fact_check_row(
    review: dict[str, Any], page_url: str | None = None, by_id: Mapping[str, dict[str, Any]] = {}
) -> dict[str, Any] | None:
    """None without a claim or an address. The title never stands in for the claim, since it usually denies it.

    `by_id` has the objects of the page's graph, to which the review may only refer.
    """

    def part(name: str) -> dict[str, Any]:
        found = _first(review.get(name), dict) or {"name": review.get(name)}
        return by_id.get(str(found.get("@id")), {}) | found

    rating, claimed, author, publisher = map(part, ("reviewRating", "itemReviewed", "author", "publisher"))
    if "Person" in str(author.get("@type")):
        author = _first(author.get("worksFor") or author.get("affiliation"), dict) or {}
    url = with_scheme(_first(review.get("url"), str) or "")
    url, claim = (url if "://" in url else page_url or ""), _text(review.get("claimReviewed"))
    if not (url and claim):
        return None
    return {
        "fact_check_url": url,
        "claim": claim,
        "rating": _text(rating.get("alternateName")) or _text(rating.get("name")),
        "title": _text(review.get("name")) or _text(review.get("headline")),
        "summary": _text(review.get("description")) or _text(rating.get("ratingExplanation")),
        "publisher": _text(publisher.get("name")) or _text(author.get("name")) or site_of(url),
        "claimant": _text((_first(claimed.get("author"), dict) or {}).get("name")),
        "claimed_at": read_time(_text(claimed.get("datePublished"))),
        "reviewed_at": read_time(_text(review.get("datePublished"))),
    }


def with_scheme(address: str) -> str:
    """Markup often gives an address without its "https://"."""
    bare = _BARE_ADDRESS.fullmatch(address := address.strip())
    return f"https://{bare[1]}" if bare else address


def site_of(url: str) -> str | None:
    try:
        return (urlsplit(url).hostname or "").removeprefix("www.") or None
    except ValueError:
        return None


def _first(value: object, kind: type) -> Any:
    """JSON-LD allows a list wherever it allows one value."""
    return next((item for item in (value if isinstance(value, list) else [value]) if isinstance(item, kind)), None)


def _text(value: object) -> str | None:
    text = _first(value, str) or _first((_first(value, dict) or {}).get("@value"), str)
    return " ".join(html.unescape(text or "").replace("\0", "").split()) or None
