"""The words that stand on one line with an inline element of a page."""

from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

INLINE_TAGS = frozenset(
    """a abbr acronym b bdi bdo big button cite code data del dfn em font i img ins kbd label mark nobr output q rb
    ruby s samp small span strike strong sub sup time tt u var wbr""".split()  # noqa: SIM905
)
# The nearest pieces of text say enough, and a line of thousands of elements then takes no quadratic time.
MAX_PIECES = 24


def text_before(element: HtmlElement) -> str:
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
