"""Small measures and edits of a page's elements."""

import re
from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

MIN_PROSE_BYTES = 60
INLINE_TAGS = frozenset(
    """a abbr acronym b bdi bdo big button cite code data del dfn em font i img ins kbd label mark nobr output q rb
    ruby s samp small span strike strong sub sup time tt u var wbr""".split()  # noqa: SIM905
)
# The nearest pieces of text say enough, and a line of thousands of elements then takes no quadratic time.
MAX_PIECES = 24

_CONTROL = re.compile(r"[\x00-\x1f\ufffe\uffff]")
_FURNITURE = re.compile(
    r"comment(?!ary)|related|recommend|teaser|promo|newsletter|subscri|sponsor|advert|cookie|consent|gdpr"
    r"|popular|trending|author|(?<![a-z])(?:bio|ads?|card|excerpt|reply|replies)(?![a-z])|(?:^| )(?:sidebar|footer)"
)


def names(element: HtmlElement) -> str:
    """Its classes and id, in lower case."""
    return f"{element.get('class', '')} {element.get('id', '')}".lower().strip()


def declarations(element: HtmlElement) -> dict[str, str]:
    """Of the `style` attribute. The last value of a property stands."""
    if not (style := element.get("style")):
        return {}
    pairs = (part.partition(":") for part in style.lower().split(";"))
    return {name.strip(): value.partition("!")[0].strip() for name, _, value in pairs if value}


def body_of(tree: HtmlElement) -> HtmlElement:
    return next(tree.iter("body"), tree)


def upwards(element: HtmlElement, levels: int | None = None) -> list[HtmlElement]:
    """The element, and then its ancestors or only the nearest `levels` of them."""
    return [element, *islice(element.iterancestors(), levels)]


def is_inside(element: HtmlElement, *tags: str) -> bool:
    return next(element.iterancestors(*tags), None) is not None


def holds(element: HtmlElement, *tags: str) -> bool:
    return next(element.iterdescendants(*tags), None) is not None


def shown_text(element: HtmlElement) -> str:
    return " ".join(element.text_content().split())


def text_bytes(element: HtmlElement) -> int:
    """Bytes and not characters, so that a sentence counts about the same in any script."""
    return len(shown_text(element).encode())


def unlinked_bytes(element: HtmlElement) -> int:
    return text_bytes(element) - sum(map(text_bytes, element.iter("a", "script")))


def is_mostly_unlinked(element: HtmlElement) -> bool:
    return 2 * unlinked_bytes(element) > text_bytes(element)


def prose(element: HtmlElement) -> Iterator[tuple[HtmlElement, int]]:
    """Its paragraphs that are long enough to be sentences, each with its size."""
    for paragraph in element.iter("p"):
        if (size := unlinked_bytes(paragraph)) >= MIN_PROSE_BYTES:
            yield paragraph, size


def prose_bytes(element: HtmlElement) -> int:
    return sum(size for _, size in prose(element))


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
    element.text = writable(text)


def writable(text: str) -> str:
    """Without the control characters that lxml reads but refuses to write."""
    return _CONTROL.sub(" ", text)


def text_before(element: HtmlElement) -> str:
    """The words before an inline element, on its line."""
    return "".join(reversed(list(islice(_pieces_before(element), MAX_PIECES))))


def text_after(element: HtmlElement) -> str:
    return "".join(islice(_pieces_after(element), MAX_PIECES))


def _pieces_before(element: HtmlElement) -> Iterator[str]:
    while element.tag in INLINE_TAGS and (parent := element.getparent()) is not None:
        for sibling in element.itersiblings(preceding=True):
            yield sibling.tail or ""
            if sibling.tag not in INLINE_TAGS:
                return
            yield sibling.text_content()
        yield parent.text or ""
        element = parent


def _pieces_after(element: HtmlElement) -> Iterator[str]:
    while element.tag in INLINE_TAGS and (parent := element.getparent()) is not None:
        yield element.tail or ""
        for sibling in element.itersiblings():
            if sibling.tag not in INLINE_TAGS:
                return
            yield sibling.text_content() + (sibling.tail or "")
        element = parent
