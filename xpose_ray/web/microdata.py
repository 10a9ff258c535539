"""A page's schema.org data in microdata or RDFa, in the shape that JSON-LD gives it."""

from typing import Any

from lxml.html import HtmlElement

MAX_ITEMS = 100
MAX_PROPERTIES = 200


def marked_items(tree: HtmlElement, kind: str) -> list[dict[str, Any]]:
    """The outermost items of a type, such as `ClaimReview`."""
    is_kind = "contains(@itemtype, $kind) or contains(@typeof, $kind)"
    scopes = tree.xpath(f"/descendant::*[{is_kind}][not(ancestor::*[{is_kind}])]", kind=kind)
    return [_item(scope) for scope in scopes[:MAX_ITEMS]]


def _item(scope: HtmlElement) -> dict[str, Any]:
    item: dict[str, Any] = {}
    waiting = list(reversed(scope))
    while waiting:
        element = waiting.pop()
        is_scope = any(element.get(name) is not None for name in ("itemscope", "itemtype", "typeof"))
        if names := (element.get("itemprop") or element.get("property") or "").split()[:MAX_PROPERTIES]:
            value = _item(element) if is_scope else _value(element)
            for name in names:
                item.setdefault(name.removeprefix("schema:"), []).append(value)
        if not is_scope:
            waiting += reversed(element)
    return item | {"@type": scope.get("itemtype") or scope.get("typeof")}


def _value(element: HtmlElement) -> str:
    # A linked name or claim means its words, whatever the standard says.
    is_address = element.tag == "link" or "url" in (element.get("itemprop") or element.get("property"))
    stated = element.get("content") or element.get("datetime") or (is_address and element.get("href"))
    return str(stated or element.text_content())
