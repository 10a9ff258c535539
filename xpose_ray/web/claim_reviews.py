"""Reads schema.org's ClaimReview markup, in JSON-LD, microdata or RDFa, as rows of `fact_checks`."""

import html
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from lxml.html import HtmlElement

from xpose_ray.common.dates import read_time
from xpose_ray.web.json_ld import json_ld_objects, json_ld_scripts

MAX_ITEMS = 100
MAX_PROPERTIES = 200

# A feed, a graph and a page each hold their reviews under one of these.
_CONTAINERS = ("dataFeedElement", "item", "itemListElement", "@graph", "mainEntity", "review", "hasPart")
# A host and a path. A relative link such as "index.php/a" has no host.
_BARE_ADDRESS = re.compile(r"(?://)?((?:[\w-]+\.)+(?!php|html?|aspx?)[a-z]{2,}/\S*)", re.IGNORECASE)
_CLAIM_REVIEW_TYPE = re.compile(r'"@type"\s*:\s*(?:\[[^\]]{0,200})?"(?:[^"]{0,40}[/:])?ClaimReview"')
_MARKED = 'contains(@itemtype, "ClaimReview") or contains(@typeof, "ClaimReview")'


def has_claim_review(tree: HtmlElement) -> bool:
    # By pattern, since quotation marks in the claim often leave the JSON invalid.
    return any(map(_CLAIM_REVIEW_TYPE.search, json_ld_scripts(tree))) or any(
        "ClaimReview" in kind for kind in tree.xpath("/descendant::*/@itemtype | /descendant::*/@typeof")
    )


def fact_checks_on(tree: HtmlElement, is_marked: bool, page_date: datetime | None) -> tuple[list[dict[str, Any]], bool]:
    """Those in a page's markup, and whether any could not be read. A saved page may not know their address yet."""
    objects = list(json_ld_objects(tree))
    by_id = {str(each["@id"]): each for each in objects if "@id" in each and "name" in each}
    outermost = tree.xpath(f"/descendant::*[{_MARKED}][not(ancestor::*[{_MARKED}])]") if is_marked else []
    objects += map(_marked_item, outermost[:MAX_ITEMS])
    read = [fact_check_row(review, "about:blank", by_id) for review in claim_reviews(objects)]
    # A page may say the same in two kinds of markup.
    rows: dict[object, dict[str, Any]] = {}
    for row in filter(None, read):
        rows.setdefault((row["claim"], row["rating"]), row | {"reviewed_at": row["reviewed_at"] or page_date})
    return list(rows.values()), None in read or (is_marked and not rows)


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


def _marked_item(scope: HtmlElement) -> dict[str, Any]:
    """An item of microdata or RDFa, in the shape that JSON-LD gives it."""
    item: dict[str, Any] = {}
    waiting = list(reversed(scope))
    while waiting:
        element = waiting.pop()
        is_scope = any(element.get(name) is not None for name in ("itemscope", "itemtype", "typeof"))
        if names := (element.get("itemprop") or element.get("property") or "").split()[:MAX_PROPERTIES]:
            value = _marked_item(element) if is_scope else _marked_value(element)
            for name in names:
                item.setdefault(name.removeprefix("schema:"), []).append(value)
        if not is_scope:
            waiting += reversed(element)
    return item | {"@type": scope.get("itemtype") or scope.get("typeof")}


def _marked_value(element: HtmlElement) -> str:
    # A linked name or claim means its words, whatever the standard says.
    is_address = element.tag == "link" or "url" in (element.get("itemprop") or element.get("property"))
    stated = element.get("content") or element.get("datetime") or (is_address and element.get("href"))
    return str(stated or element.text_content())
