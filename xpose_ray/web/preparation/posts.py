"""Takes the posts that a story quotes out of their wrappers, which trafilatura drops as widgets."""

import re

from lxml.etree import strip_tags
from lxml.html import HtmlElement

from xpose_ray.web import dom

MAX_WRAPPERS = 6
MIN_POST_BYTES = 15

_EMBED_NAME = re.compile(r"embed|(?:social|quoted)[-_]*(?:media[-_]*)?post")
_PLACEHOLDER = re.compile(r"(?i)cookie|consent|javascript|privacy|your browser|third.party|external content")
_NOT_TEXT = ("iframe", "video", "audio", "form", "button", "figcaption", "h2", "h3", "h4", "blockquote", "table")


def free_quoted_posts(tree: HtmlElement) -> None:
    embeds = [box for box in tree.iter("div", "figure", "aside", "section") if _is_post_without_blockquote(box)]
    for quote in [*tree.iter("blockquote"), *embeds]:
        if dom.unlinked_bytes(quote) < MIN_POST_BYTES or dom.is_inside(quote, "blockquote"):
            continue
        if (wrapper := _wrapper_in_story(quote)) is None:
            continue
        if wrapper is not quote:
            # A pull quote repeats a sentence of the story.
            if wrapper.getparent().text_content().count(dom.shown_text(quote).strip("“”\"'")[:40]) > 1:
                continue
            wrapper.addprevious(quote)
        dom.make_plain(quote, "blockquote")
        for inner in quote.iterdescendants("div", "p", "span", "section", "footer"):
            dom.make_plain(inner, "p" if inner.tag == "footer" else inner.tag)
        # A post with many mentions would be dropped as a list of links.
        strip_tags(quote, "a")


def _is_post_without_blockquote(box: HtmlElement) -> bool:
    return bool(
        dom.holds(box, "p")
        and _EMBED_NAME.search(dom.names(box))
        and not dom.holds(box, *_NOT_TEXT)
        and not any(map(dom.is_named_as_furniture, box.iter("div", "section")))
        and not _PLACEHOLDER.search(box.text_content())
    )


def _wrapper_in_story(quote: HtmlElement) -> HtmlElement | None:
    """The quote itself, or what holds it, that stands among the story's paragraphs."""
    for wrapper in dom.upwards(quote, MAX_WRAPPERS):
        if wrapper.tag in ("nav", "footer", "body", "html", "li", "td") or "pull" in dom.names(wrapper):
            return None
        if dom.is_named_as_furniture(wrapper) and not _EMBED_NAME.search(dom.names(wrapper)):
            return None
        near = "(preceding-sibling::*[position() <= 6] | following-sibling::*[position() <= 6])"
        # A bare `aside` is part of the story only if the paragraphs stand right beside it.
        is_aside = wrapper.tag == "aside"
        paragraphs = wrapper.xpath(f"{near}[self::p]" + ("" if is_aside else f" | {near}[self::div]/p"))
        is_in_embed = _EMBED_NAME.search(dom.names(parent := wrapper.getparent())) or parent.tag == "figure"
        if not is_in_embed and any(dom.unlinked_bytes(paragraph) >= dom.MIN_PROSE_BYTES for paragraph in paragraphs):
            return wrapper
        if is_aside and not _EMBED_NAME.search(dom.names(wrapper)):
            return None
    return None
