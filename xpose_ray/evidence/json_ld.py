"""A page's schema.org data in JSON-LD."""

import json
from collections.abc import Iterator
from typing import Any

from lxml.html import HtmlElement

# What lies under other properties (comments, related stories, images) is not about the page itself.
_OWN_PARTS = ("@graph", "mainEntity", "mainEntityOfPage")


def json_ld_scripts(tree: HtmlElement) -> list[str]:
    return [script.text or "" for script in tree.iter("script") if "ld+json" in script.get("type", "").lower()]


def json_ld_objects(tree: HtmlElement) -> Iterator[dict[str, Any]]:
    """The objects that describe the page itself."""
    for script in json_ld_scripts(tree):
        try:
            yield from _objects(json.loads(script, strict=False))
        except (ValueError, RecursionError):
            continue


def _objects(data: object) -> Iterator[dict[str, Any]]:
    for item in data if isinstance(data, list) else [data]:
        if isinstance(item, dict):
            yield item
            for name in _OWN_PARTS:
                yield from _objects(item.get(name))
