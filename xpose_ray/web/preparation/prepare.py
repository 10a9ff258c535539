"""The one place where a page's tree is changed before trafilatura reads it. No rule names a site."""

from lxml.etree import strip_attributes
from lxml.html import HtmlElement

from xpose_ray.web.preparation.cells import flatten_cells
from xpose_ray.web.preparation.inline import keep_words_of_sentences, write_raised_and_lowered
from xpose_ray.web.preparation.pruning import prune_furniture
from xpose_ray.web.preparation.story import gather_story
from xpose_ray.web.preparation.styles import apply_style_sheets
from xpose_ray.web.preparation.visibility import remove_unread


def prepare_tree(tree: HtmlElement) -> HtmlElement | None:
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
