"""Makes small what is not the story, since trafilatura copies the tree and searches it many times."""

from lxml.etree import SubElement, strip_attributes, strip_elements
from lxml.html import HtmlElement

from xpose_ray.web import dom
from xpose_ray.web.preparation.story import is_frame

# A tag that was never closed can hold the story, so a box with this share of the main text is left alone.
MAX_FURNITURE_SHARE = 0.5
MIN_MENU_LINK_SHARE = 0.8

_UNREAD_ATTRIBUTES = ("srcset", "sizes", "alt", "title", "target", "rel", "width", "height", "onclick", "value")
_CONTAINERS = ("div", "header", "section", "ul")


def prune_furniture(tree: HtmlElement, holder: HtmlElement | None) -> None:
    """`holder` is the element with most of the story's paragraphs."""
    strip_attributes(tree, *_UNREAD_ATTRIBUTES)
    for head in tree.findall("head"):
        strip_elements(head, "meta", "link", "style", with_tail=False)
    limit = MAX_FURNITURE_SHARE * unlinked_chars(dom.body_of(tree) if holder is None else holder)
    for box in list(tree.iter("aside", "footer", "svg", "nav", "select")):
        if len(box.text_content()) >= limit and unlinked_chars(box) >= limit:
            continue
        if box.tag not in ("nav", "select"):
            _empty(box)
        elif not dom.holds(box, "p"):
            _fold(box)
    if holder is not None:
        _fold_menus(holder)


def _fold_menus(holder: HtmlElement) -> None:
    """Makes one `nav` of each block outside the story's outermost frame that has little but links, or no words."""
    frames = [block for block in dom.upwards(holder) if block.tag == "main" or is_frame(block)]
    for branch in dom.upwards(frames[-1]) if frames else ():
        waiting = [*branch.itersiblings(*_CONTAINERS), *branch.itersiblings(*_CONTAINERS, preceding=True)]
        while waiting:
            if _is_menu(block := waiting.pop()):
                _fold(block)
                block.tag = "nav"
            else:
                waiting += block.iterchildren(*_CONTAINERS)


def unlinked_chars(element: HtmlElement) -> int:
    others = "".join(other.text_content() for other in element.iter("a", "script"))
    return printed_chars(element.text_content()) - printed_chars(others)


def printed_chars(text: str) -> int:
    """Without spaces, which markup has in any number."""
    return len("".join(text.split()))


def _is_menu(block: HtmlElement) -> bool:
    if dom.holds(block, "p", "h1", "blockquote", "table") or any(script.text for script in block.iter("script")):
        return False
    return unlinked_chars(block) <= (1 - MIN_MENU_LINK_SHARE) * printed_chars(block.text_content())


def _fold(menu: HtmlElement) -> None:
    """Its words stay, as one link, since trafilatura looks further when its text is a small share of the page's."""
    words = " ".join(" ".join(menu.itertext()).split())
    _empty(menu)
    SubElement(menu, "a").text = dom.writable(words)


def _empty(element: HtmlElement) -> None:
    del element[:]
    element.text = None
