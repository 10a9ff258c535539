"""Changes a page's tree and has trafilatura read it. No rule names a site."""

from lxml.etree import strip_attributes
from lxml.html import HtmlElement
from trafilatura import extract

from xpose_ray.web import dom
from xpose_ray.web.preparation.inline import flatten_cells, keep_words_of_sentences, write_raised_and_lowered
from xpose_ray.web.preparation.pruning import printed_chars, prune_furniture, unlinked_chars
from xpose_ray.web.preparation.story import gather_story
from xpose_ray.web.preparation.visibility import apply_style_sheets, remove_unread

# A story in this many characters of paragraphs, with this share of the page's text, is first read without fallbacks.
MIN_PLAIN_STORY_CHARS = 600
MIN_PLAIN_STORY_SHARE = 0.4
# That text stands if it has nearly all of the story, and leaves too little for a fallback to find twice as much.
MIN_FOUND_OF_STORY = 0.9
MIN_FOUND_OF_PAGE = 0.55


def story_text(tree: HtmlElement, url: str | None) -> str:
    holder = _prepare(tree)
    # The fallback extractors often read a page that is laid out as a table better.
    if holder is not None and holder.tag != "table" and not dom.is_inside(holder, "table"):
        story, page = sum(map(unlinked_chars, holder.iter("p"))), unlinked_chars(dom.body_of(tree))
        if story >= max(MIN_PLAIN_STORY_CHARS, MIN_PLAIN_STORY_SHARE * page):
            # Beside its menus a story would seem a small share of the page, and trafilatura would search again.
            text = extract(tree, url=url, include_comments=False, fast=True, prune_xpath="//nav") or ""
            if printed_chars(text) >= max(MIN_FOUND_OF_STORY * story, MIN_FOUND_OF_PAGE * page):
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
    prune_furniture(tree, holder)
    return holder
