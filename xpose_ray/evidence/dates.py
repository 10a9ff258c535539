"""When a page was published and last changed, and how that is known."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from htmldate import find_date
from lxml.html import HtmlElement


@dataclass(frozen=True)
class PageDates:
    published_at: datetime | None = None
    modified_at: datetime | None = None
    date_source: str | None = None


def page_dates(tree: HtmlElement, url: str | None) -> PageDates:
    """The page's structured data first, then htmldate's quick rules. A date without a time is midnight UTC."""
    modified, _ = _stated(tree, "dateModified", "article:modified_time")
    published, source = _stated(tree, "datePublished", "article:published_time")
    if published is None:
        published = _parse(find_date(tree, url=url, original_date=True, extensive_search=False))
        source = "html" if published else None
    return PageDates(published, modified if modified and (not published or modified > published) else None, source)


def json_ld_objects(tree: HtmlElement) -> Iterator[dict[str, Any]]:
    """The page's top-level JSON-LD objects."""
    for script in tree.xpath('//script[@type="application/ld+json"]/text()'):
        try:
            data = json.loads(script, strict=False)
        except (ValueError, RecursionError):
            continue
        for item in data if isinstance(data, list) else [data]:
            graph = item.get("@graph", [item]) if isinstance(item, dict) else []
            yield from (node for node in (graph if isinstance(graph, list) else [graph]) if isinstance(node, dict))


def _stated(tree: HtmlElement, json_ld_name: str, meta_name: str) -> tuple[datetime | None, str | None]:
    candidates = [(item.get(json_ld_name), "json_ld") for item in json_ld_objects(tree)]
    candidates += [(value, "meta") for value in tree.xpath("//meta[@property=$n or @name=$n]/@content", n=meta_name)]
    return next(((time, source) for value, source in candidates if (time := _parse(value))), (None, None))


def _parse(value: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(str(value).strip())
    except ValueError:
        return None
    # Earlier years are placeholders such as 1970 and 0001.
    if not 1995 <= time.year < 2200:
        return None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
