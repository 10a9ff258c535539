"""Changes a page's tree and has trafilatura read it. No rule names a site."""

from lxml.etree import SubElement, strip_attributes, strip_elements
from lxml.html import HtmlElement
from trafilatura import extract

from xpose_ray.web import dom
from xpose_ray.web.preparation.inline import flatten_cells, keep_words_of_sentences, write_raised_and_lowered
from xpose_ray.web.preparation.story import gather_story, is_frame
from xpose_ray.web.preparation.visibility import apply_style_sheets, remove_unread

# A story in this many characters of paragraphs, with this share of the page's text, is first read without fallbacks.
MIN_PLAIN_STORY_CHARS = 600
MIN_PLAIN_STORY_SHARE = 0.4
# That text stands if it has nearly all of the story, and leaves too little for a fallback to find twice as much.
MIN_FOUND_OF_STORY = 0.9
MIN_FOUND_OF_PAGE = 0.55

# A tag that was never closed can hold the story, so a box with this share of the main text is left alone.
MAX_FURNITURE_SHARE = 0.5
MIN_MENU_LINK_SHARE = 0.8

_UNREAD_ATTRIBUTES = ("srcset", "sizes", "alt", "title", "target", "rel", "width", "height", "onclick", "value")
_CONTAINERS = ("div", "header", "section", "ul")


def story_text(tree: HtmlElement, url: str | None) -> str:
    holder = _prepare(tree)
    # The fallback extractors often read a page that is laid out as a table better.
    if holder is not None and holder.tag != "table" and not dom.is_inside(holder, "table"):
        story, page = sum(map(_unlinked_chars, holder.iter("p"))), _unlinked_chars(dom.body_of(tree))
        if story >= max(MIN_PLAIN_STORY_CHARS, MIN_PLAIN_STORY_SHARE * page):
            # Beside its menus a story would seem a small share of the page, and trafilatura would search again.
            text = extract(tree, url=url, include_comments=False, fast=True, prune_xpath="//nav") or ""
            if _printed_chars(text) >= max(MIN_FOUND_OF_STORY * story, MIN_FOUND_OF_PAGE * page):
                return text
    return extract(tree, url=url, include_comments=False) or ""


def _prepare(tree: HtmlElement) -> HtmlElement | None:
    """Returns the element that holds most of the story, or None if the story is not written in paragraphs."""
    apply_style_sheets(tree)
    # Code is often half of a page's bytes, which trafilatura would copy and scan several times before it drops them.
    for code in tree.iter("script", "style"):
        if "ld+json" not in code.get("type", "").lower():
            code.text = None
    remove_unread(tree)
    write_raised_and_lowered(tree)
    keep_words_of_sentences(tree)
    flatten_cells(tree)
    holder = gather_story(tree)
    # The styles have been obeyed, and trafilatura would take "overflow: hidden" for a hidden element.
    strip_attributes(tree, "style")
    _prune_furniture(tree, holder)
    return holder


def _prune_furniture(tree: HtmlElement, holder: HtmlElement | None) -> None:
    """Makes small what is not the story, since trafilatura copies the tree and searches it many times."""
    strip_attributes(tree, *_UNREAD_ATTRIBUTES)
    for head in tree.findall("head"):
        strip_elements(head, "meta", "link", "style", with_tail=False)
    limit = MAX_FURNITURE_SHARE * _unlinked_chars(dom.body_of(tree) if holder is None else holder)
    for box in list(tree.iter("aside", "footer", "svg", "nav", "select")):
        if len(box.text_content()) >= limit and _unlinked_chars(box) >= limit:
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


def _unlinked_chars(element: HtmlElement) -> int:
    others = "".join(other.text_content() for other in element.iter("a", "script"))
    return _printed_chars(element.text_content()) - _printed_chars(others)


def _printed_chars(text: str) -> int:
    """Without spaces, which markup has in any number."""
    return len("".join(text.split()))


def _is_menu(block: HtmlElement) -> bool:
    if dom.holds(block, "p", "h1", "blockquote", "table") or any(script.text for script in block.iter("script")):
        return False
    return _unlinked_chars(block) <= (1 - MIN_MENU_LINK_SHARE) * _printed_chars(block.text_content())


def _fold(menu: HtmlElement) -> None:
    """Its words stay, as one link, since trafilatura looks further when its text is a small share of the page's."""
    words = " ".join(" ".join(menu.itertext()).split())
    _empty(menu)
    SubElement(menu, "a").text = dom.writable(words)


def _empty(element: HtmlElement) -> None:
    del element[:]
    element.text = None
