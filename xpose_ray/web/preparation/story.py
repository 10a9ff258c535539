"""Puts all of a story into the one block that trafilatura will read."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

from lxml.etree import strip_tags
from lxml.html import HtmlElement

from xpose_ray.web import dom
from xpose_ray.web.walls import is_consent_notice

# How far apart in the tree the blocks of one story may be.
MAX_LEVELS = 4
MAX_NOTE_CHARS = 1500

_BODY_NAME = re.compile(
    r"(?:article|story|entry|post|news|text|content|field|page|section|blog)[-_]*(?:body|text|content|copy)"
    r"|body[-_]*(?:text|copy)|text[-_]column|fulltext"
)
_GENERAL_NAMES = {"text", "content", "story", "post", "entry", "article"}
_CONTINUES = re.compile(r"continu|(?:article|story|body|text)[-_]*(?:part|rest|more)|(?:second|more)[-_](?:part|text)")
_CORRECTION_NAME = re.compile(r"correction|clarification|editors?[-_]?note|erratum|retraction")
_CORRECTION_LABEL = re.compile(
    r"(?i)\W*(?:correct(?:ion|ed)|clarification|update|editor.?s.? note|korrektur|rectificatif|corrección|correção"
    r"|更正|訂正)[^:：]{0,30}[:：]"
)
_OTHER_STORIES = re.compile(
    r"(?i)(?:related|more (?:stories|news|from|on)|read (?:next|more|also)|you m\w+|comments)\b"
)
_TEXT_BLOCKS = ("p", "h2", "h3", "h4", "blockquote", "ul", "ol", "table")
_HEADINGS = ("h1", "h2", "h3", "h4")

MAX_WRAPPERS = 6
MIN_POST_BYTES = 15

_EMBED_NAME = re.compile(r"embed|(?:social|quoted)[-_]*(?:media[-_]*)?post")
_PLACEHOLDER = re.compile(r"(?i)cookie|consent|javascript|privacy|your browser|third.party|external content")
_NOT_TEXT = ("iframe", "video", "audio", "form", "button", "figcaption", "h2", "h3", "h4", "blockquote", "table")


def gather_story(tree: HtmlElement) -> HtmlElement | None:
    """Returns the element whose own paragraphs say most, if any has paragraphs."""
    _promote_misplaced_story(tree)
    if (holder := _main_holder(tree)) is None:
        return None
    frames = [block for block in dom.upwards(holder) if block.tag not in ("body", "html") and is_frame(block)]
    _free_quoted_posts(tree)
    for frame in frames:
        _join_blocks(frame)
    _keep_corrections(frames[0] if frames else holder)
    return holder


def _main_holder(tree: HtmlElement) -> HtmlElement | None:
    sizes: Counter[HtmlElement] = Counter()
    for paragraph, size in dom.prose(tree):
        sizes[paragraph.getparent()] += size
    holders = (holder for holder, _ in sizes.most_common())
    return next((holder for holder in holders if not _is_beside_story(holder)), None)


def _is_beside_story(element: HtmlElement) -> bool:
    # Only the nearest few: the classes of a whole layout or article often name its author or sidebar.
    near = takewhile(lambda above: not dom.holds(above, "h1"), dom.upwards(element, 3))
    return any(map(dom.is_furniture, near))


def _promote_misplaced_story(tree: HtmlElement) -> None:
    """For a page that has its story in an element that is meant for something else."""
    sizes = {box: dom.prose_bytes(box) for box in tree.iter("aside", "footer", "nav", "figure", "fieldset", "dialog")}
    box = max(sizes, key=sizes.__getitem__, default=None)
    if box is None or sizes[box] < 2 * dom.MIN_PROSE_BYTES:
        return
    has_headline = dom.holds(box, "h1")
    if not has_headline and (box.tag != "aside" or dom.is_named_as_furniture(box)):
        return
    rest = 0
    for paragraph, size in dom.prose(tree):
        if box not in paragraph.iterancestors() and not _is_notice(paragraph):
            rest += size
            if not has_headline or rest >= sizes[box]:
                return
    # A story can also be written in other elements than paragraphs.
    other_sizes = map(dom.unlinked_bytes, tree.iter("article", "main", "body"))
    if not has_headline and any(size > 2 * sizes[box] for size in other_sizes):
        return
    for above in box.iterancestors(*{other.tag for other in sizes}):
        dom.make_plain(above, "div")
    dom.make_plain(box, "article")
    box.set("itemprop", "articleBody")


def _is_notice(paragraph: HtmlElement) -> bool:
    parent = paragraph.getparent()
    return _is_beside_story(parent) or "notice" in dom.names(parent) or is_consent_notice(dom.shown_text(paragraph))


def is_frame(element: HtmlElement) -> bool:
    """Whether trafilatura may take it for the whole story."""
    return _is_article(element) or _is_named_as_body(element) or element.get("class") in _GENERAL_NAMES


def _is_article(element: HtmlElement) -> bool:
    return element.tag == "article" or element.get("role") == "article"


def _is_named_as_body(element: HtmlElement) -> bool:
    is_named = element.get("itemprop") == "articleBody" or _BODY_NAME.search(dom.names(element))
    return element.tag in ("div", "section", "article", "main") and bool(is_named)


def _join_blocks(frame: HtmlElement) -> None:
    """Moves the frame's other parts, and the text between them, into the first."""
    branch = frame
    for ancestor in islice(frame.iterancestors(), MAX_LEVELS):
        # An element that holds both the headline and the frame is where the story ends.
        is_whole = dom.holds(branch, "h1")
        if is_whole and branch is not frame:
            return
        earlier = [] if is_whole else _further_parts(frame, branch, preceding=True)
        later = _further_parts(frame, branch, preceding=False)
        for part in earlier:
            frame.insert(0, part)
        for part in later:
            frame.append(part)
        if ancestor.tag in ("article", "main", "body"):
            return
        branch = ancestor


def _as_part(part: HtmlElement) -> HtmlElement:
    """trafilatura looks for the first frame, which must be the one that holds the others."""
    for element in part.iter("div", "section", "article"):
        if element is part or is_frame(element):
            dom.make_plain(element, "div")
    return part


def _further_parts(frame: HtmlElement, branch: HtmlElement, preceding: bool) -> list[HtmlElement]:
    """Among the siblings of `branch`, which holds the frame; the nearest first."""
    parts: list[HtmlElement] = []
    between: list[HtmlElement] = []
    has_own_heading = _is_article(branch) and dom.holds(branch, "h1")
    for sibling in branch.itersiblings("*", preceding=preceding):
        if sibling.tag == "h1" or dom.holds(sibling, "h1"):
            break
        if sibling.tag in _HEADINGS and (has_own_heading or _OTHER_STORIES.match(dom.shown_text(sibling))):
            break
        if found := list(_parts_in(sibling, frame, 1 if _is_article(frame) else MAX_LEVELS)):
            if _is_another_story(sibling, has_own_heading):
                break
            parts += [*between, *map(_as_part, reversed(found) if preceding else found)]
            between = []
        elif (sibling.tag in _TEXT_BLOCKS or dom.holds(sibling, *_TEXT_BLOCKS)) and not dom.is_furniture(sibling):
            between.append(sibling)
    if not preceding and branch is frame and _is_article(frame.getparent()):
        parts += [block for block in between if block.tag in ("p", "blockquote") and _reads_as_sentence(block)]
    return parts


def _parts_in(element: HtmlElement, frame: HtmlElement, levels: int) -> Iterator[HtmlElement]:
    if dom.is_furniture(element):
        return
    if _is_like(element, frame):
        if dom.prose_bytes(element) or _reads_as_sentence(element):
            yield element
    elif levels > 1 and not _is_article(element):
        for child in element.iterchildren("div", "section"):
            yield from _parts_in(child, frame, levels - 1)


def _reads_as_sentence(element: HtmlElement) -> bool:
    return dom.shown_text(element).endswith((*'.!?。”"',)) and dom.is_mostly_unlinked(element)


def _is_like(element: HtmlElement, frame: HtmlElement) -> bool:
    if _CONTINUES.search(names := dom.names(element)):
        return True
    if _is_article(frame):
        return _is_article(element)
    is_sibling = element.getparent() is frame.getparent()
    shares_name = {*_BODY_NAME.findall(names)} & {*_BODY_NAME.findall(dom.names(frame))}
    if shares_name or (is_sibling and _is_named_as_body(element)):
        return True
    if not element.attrib and element.tag in ("div", "section"):
        return is_sibling and _is_article(frame.getparent()) and bool(element.findall("p"))
    marks = ((element.get(name, ""), frame.get(name)) for name in ("class", "itemprop"))
    return element.tag == frame.tag and any(own and own == others for own, others in marks)


def _is_another_story(element: HtmlElement, after_whole_article: bool) -> bool:
    if _OTHER_STORIES.match(dom.shown_text(element)):
        return True
    if (heading := next(element.iter(*_HEADINGS), None)) is None:
        return False
    links = heading.xpath("ancestor::a/@href | .//a/@href")
    return after_whole_article or any(not link.startswith("#") for link in links)


def _keep_corrections(frame: HtmlElement) -> None:
    """A correction is often set in a box or footer of its own, in the story or just beside it."""
    scope = next(frame.iterancestors("article"), frame if _is_article(frame) else frame.getparent())
    if scope is None:
        return
    kept: list[HtmlElement] = []
    for box in list(scope.iterdescendants("aside", "footer", "div", "section", "p")):
        text = dom.shown_text(box)
        if not (_CORRECTION_NAME.search(dom.names(box)) or _CORRECTION_LABEL.match(text)):
            continue
        if box is frame or dom.is_named_as_furniture(box) or any(above in kept for above in box.iterancestors()):
            continue
        if len(text) > MAX_NOTE_CHARS or box in frame.iterancestors() or not _reads_as_sentence(box):
            continue
        wrappers = list(takewhile(lambda above: above not in (frame, scope), box.iterancestors()))
        if any(map(dom.is_named_as_furniture, wrappers)):
            continue
        kept.append(box)
        dom.make_plain(box, "div" if dom.holds(box, "p") else "p")
        if frame not in box.iterancestors() or any(map(dom.is_furniture, wrappers)):
            frame.append(box)


def _free_quoted_posts(tree: HtmlElement) -> None:
    """Takes the posts that a story quotes out of their wrappers, which trafilatura drops as widgets."""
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
