"""Small measures and edits of elements."""

import re

from lxml.html import HtmlElement

MIN_PROSE_BYTES = 60

_CONTROL = re.compile(r"[\x00-\x1f\ufffe\uffff]")
_FURNITURE = re.compile(
    r"comment(?!ary)|related|recommend|teaser|promo|newsletter|subscri|sponsor|advert|cookie|consent|gdpr"
    r"|popular|trending|author|(?<![a-z])(?:bio|ads?|card|excerpt|reply|replies)(?![a-z])|(?:^| )(?:sidebar|footer)"
)


def names(element: HtmlElement) -> str:
    """Its classes and id, in lower case."""
    return f"{element.get('class', '')} {element.get('id', '')}".lower().strip()


def holds(element: HtmlElement, *tags: str) -> bool:
    return next(element.iterdescendants(*tags), None) is not None


def shown_text(element: HtmlElement) -> str:
    return " ".join(element.text_content().split())


def text_bytes(element: HtmlElement) -> int:
    """Bytes and not characters, so that a sentence counts about the same in any script."""
    return len(shown_text(element).encode())


def unlinked_bytes(element: HtmlElement) -> int:
    return text_bytes(element) - sum(map(text_bytes, element.iter("a", "script")))


def prose_bytes(element: HtmlElement) -> int:
    """The size of its paragraphs that are long enough to be sentences."""
    return sum(size for size in map(unlinked_bytes, element.iter("p")) if size >= MIN_PROSE_BYTES)


def is_furniture(element: HtmlElement) -> bool:
    """Whether it is marked as something that sites put around a story."""
    return element.tag in ("nav", "footer", "aside", "noscript", "template") or is_named_as_furniture(element)


def is_named_as_furniture(element: HtmlElement) -> bool:
    return bool(_FURNITURE.search(names(element)))


def make_plain(element: HtmlElement, tag: str) -> None:
    """Leaves nothing that trafilatura could drop the element for."""
    element.tag = tag
    element.attrib.clear()


def replace_with_text(element: HtmlElement, text: str) -> None:
    """The element stays as a bare `span`, since lxml refuses to join a tail that has control characters."""
    del element[:]
    make_plain(element, "span")
    element.text = printable(text)


def printable(text: str) -> str:
    """Without the control characters that lxml reads but refuses to write."""
    return _CONTROL.sub(" ", text)
