"""A page's schema.org data in JSON-LD."""

import json
import re
from collections.abc import Iterator
from typing import Any

from lxml.html import HtmlElement

# What lies under other properties (comments, related stories, images) is not about the page itself.
_OWN_PARTS = ("@graph", "mainEntity", "mainEntityOfPage")
# The properties under which a page describes what it checks or cites.
CITED_WORKS = ("itemReviewed", "appearance", "firstAppearance", "citation", "isBasedOn", "sharedContent", "mentions")
OTHER_WORKS = (*CITED_WORKS, "about", "comment", "image", "video", "audio", "associatedMedia", "itemListElement")

_OTHER_WORK = re.compile(rf'"(?:{"|".join(OTHER_WORKS)})"\s*:\s*(?=[\[{{])')
_BRACKET = re.compile(r"[\[\]{}]")
_REFERENCE = re.compile(rf'"(?:{"|".join(CITED_WORKS)})"\s*:\s*\[?\s*(?:{{[^{{}}]*?"@id"\s*:\s*)?"([^"]+)"')


def json_ld_scripts(tree: HtmlElement) -> list[str]:
    return [script.text or "" for script in tree.iter("script") if "ld+json" in script.get("type", "").lower()]


def json_ld_objects(tree: HtmlElement) -> Iterator[dict[str, Any]]:
    """The objects that describe the page itself."""
    for script in json_ld_scripts(tree):
        try:
            yield from _objects(json.loads(script, strict=False))
        except (ValueError, RecursionError):
            continue


def cited_ids(tree: HtmlElement) -> set[str]:
    """A graph lists the works that the page checks or cites beside the page itself, and refers to them by these."""
    return {name.replace("\\/", "/") for script in json_ld_scripts(tree) for name in _REFERENCE.findall(script)}


def without_other_works(script: str) -> str:
    """By counting brackets, since the JSON may be invalid."""
    kept, position = [], 0
    while match := _OTHER_WORK.search(script, position):
        kept.append(script[position : match.start()])
        position, depth = len(script), 0
        for bracket in _BRACKET.finditer(script, match.end()):
            depth += 1 if bracket[0] in "[{" else -1
            if not depth:
                position = bracket.end()
                break
    return "".join([*kept, script[position:]])


def _objects(data: object) -> Iterator[dict[str, Any]]:
    for item in data if isinstance(data, list) else [data]:
        if isinstance(item, dict):
            yield item
            for name in _OWN_PARTS:
                yield from _objects(item.get(name))
