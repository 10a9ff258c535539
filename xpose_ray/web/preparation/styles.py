"""The little CSS that decides whether an element's words are read, and how."""

import re
from collections import defaultdict
from collections.abc import Iterator

from lxml.html import HtmlElement

from xpose_ray.web.preparation.elements import printable

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_TELLING = re.compile(r"display|visibility|line-through|vertical-align|clip|-\d{3}")
_SIMPLE_SELECTOR = re.compile(r"([a-z][a-z\d]*)?([.#][\w-]+)")
_NAME = re.compile(r"[.#][\w-]+")
_SHOWS = re.compile(r"display\s*:\s*(?!none)\w|visibility\s*:\s*visible")


def declarations(element: HtmlElement) -> dict[str, str]:
    """Of the `style` attribute. The last value of a property stands."""
    if not (style := element.get("style")):
        return {}
    pairs = (part.partition(":") for part in style.lower().split(";"))
    return {name.strip(): value.partition("!")[0].strip() for name, _, value in pairs if value}


def apply_style_sheets(tree: HtmlElement) -> None:
    """Copies the page's own rules for one class or id into `style` attributes, unless another rule may undo them."""
    rules: dict[str, list[tuple[str | None, str]]] = defaultdict(list)
    shown_at_times: set[str] = set()
    for selectors, body, is_conditional in _rules(tree):
        if _SHOWS.search(body):
            shown_at_times.update(_NAME.findall(selectors))
        elif not is_conditional:
            for match in filter(None, map(_SIMPLE_SELECTOR.fullmatch, map(str.strip, selectors.split(",")))):
                rules[match[2]].append((match[1], body))
    if not rules:
        return
    styled = {name[1:] for name in rules}
    for element in tree.iter("*"):
        classes, own_id = element.get("class", "").split(), element.get("id")
        if styled.isdisjoint(classes) and own_id not in styled:
            continue
        names = [f".{name}" for name in classes] + [f"#{own_id}"]
        bodies = [body for name in names for tag, body in rules.get(name, ()) if tag in (None, element.tag)]
        if bodies and shown_at_times.isdisjoint(names):
            element.set("style", ";".join([*map(printable, bodies), printable(element.get("style", ""))]))


def _rules(tree: HtmlElement) -> Iterator[tuple[str, str, bool]]:
    """The selectors and body of each rule that matters, and whether it holds only at times, as under `@media`."""
    for sheet in tree.iter("style"):
        depth = int(sheet.get("media", "all") not in ("all", "screen", "") or sheet.getparent().tag == "noscript")
        for rule in _COMMENT.sub("", sheet.text or "").split("}"):
            *heads, body = rule.split("{")
            depth += len(heads) - 1
            if heads and _TELLING.search(body):
                yield heads[-1], body, depth != 0
