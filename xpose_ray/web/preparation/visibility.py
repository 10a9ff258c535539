"""Removes the words that a person does not read: hidden, for screen readers only, struck out, or reading aids."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from lxml.html import HtmlElement

from xpose_ray.web import dom

MIN_STORY_BYTES = 300
# A hidden block with this many times the text of an almost empty page is its story.
STORY_RATIO = 4

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_TELLING_RULE = re.compile(r"display|visibility|line-through|vertical-align|clip|-\d{3}")
_SIMPLE_SELECTOR = re.compile(r"([a-z][a-z\d]*)?([.#][\w-]+)")
_NAME = re.compile(r"[.#][\w-]+")
_SHOWS = re.compile(r"display\s*:\s*(?!none)\w|visibility\s*:\s*visible")
_TELLING_TAGS = {"del", "s", "strike", "dialog"}
_TELLING_ATTRIBUTES = {"style", "hidden", "role"}
_FOR_SCREEN_READERS = re.compile(
    r"(?<![a-z:])(?<!not-)(?:sr[-_]?(?:only|text)|visual(?:ly)?[-_]?hid(?:den|e)|hidden[-_]?visually|show-for-sr|a11y"
    r"[-_]?(?:hidden|only|text)|screen[-_]?reader|off[-_]?screen(?![\w-])|assistive|element-invisible|reader-only"
    r"|accessib\w+[-_](?:hidden|text)|hidden-accessible|vh(?![\w-])(?<!-vh))"
)
_HIDING_CLASSES = {
    *("hidden", "hide", "d-none", "is-hidden", "u-hidden", "invisible", "display-none", "ng-hide"),
    *("sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text"),
}
_SHOWN_ON_WIDE_SCREENS = re.compile(
    r"\b(?:sm|md|lg|\d?xl)[:-](?:block|inline|flex|grid|table|contents|visible|not-sr-only)"
)
# Classes that only clip an element, or hide it on phones or paper.
_HIDES_NOTHING_HERE = re.compile(
    r"(?<!\S)(?:\S*(?:overflow|backface|scrollbar)\S*|hid(?:den|e)-(?:on-|for-)?(?:xs|sm|small|mobile|phone|print)\S*)"
)
_STRUCK_CLASS = re.compile(
    r"(?<!\S)(?:(?:has-|is-|text-|text-decoration-)?(?:strike-?(?:through|out)|line-?through|crossed-out)"
    r"|struck(?:-?(?:out|through))?)(?!\S)"
)
_STRUCK_INLINE_CLASSES = {"strike", "del", "deleted"}
_READING_CLASSES = {"rt", "rp", "ruby-text", "ruby-rt"}
_ZERO = re.compile(r"0(?:\.0*)?(?:px|pt|r?em|%)?")
_FAR_AWAY = re.compile(r"-(?:\d{4,}px|\d{3,}r?em)")
_CLIPPED_AWAY = re.compile(r"rect\((?:[01](?:px)?[ ,]*){4}\)|inset\((?:50|100)%\)")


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
            element.set("style", ";".join([*map(dom.writable, bodies), dom.writable(element.get("style", ""))]))


def _rules(tree: HtmlElement) -> Iterator[tuple[str, str, bool]]:
    """The selectors and body of each rule that matters, and whether it holds only at times, as under `@media`."""
    for sheet in tree.iter("style"):
        depth = int(sheet.get("media", "all") not in ("all", "screen", "") or sheet.getparent().tag == "noscript")
        for rule in _COMMENT.sub("", sheet.text or "").split("}"):
            *heads, body = rule.split("{")
            depth += len(heads) - 1
            if heads and _TELLING_RULE.search(body):
                yield heads[-1], body, depth != 0


def remove_unread(tree: HtmlElement) -> None:
    body, hidden = dom.body_of(tree), []
    # A page repeats a few classes on many elements.
    is_telling = cache(_is_telling)
    for element in list(body.iterdescendants("*")):
        classes = element.get("class", "")
        is_bare = _TELLING_ATTRIBUTES.isdisjoint(element.keys()) and element.tag not in _TELLING_TAGS
        if is_bare and not is_telling(classes):
            continue
        style = dom.declarations(element)
        if _is_hidden(element, style, classes):
            hidden.append(element)
        elif _is_struck(element, style, classes):
            dom.replace_with_text(element, "")
        elif "hid" in classes and dom.prose_bytes(element):
            _unmark(element)
    _remove_hidden(body, hidden)
    _remove_readings(tree)


def _is_telling(classes: str) -> bool:
    """Whether these classes alone can make an element hidden or struck out, or make trafilatura take it for hidden."""
    return bool(
        "hid" in classes
        or classes in _STRUCK_INLINE_CLASSES
        or not _HIDING_CLASSES.isdisjoint(classes.split())
        or _FOR_SCREEN_READERS.search(classes.lower())
        or _STRUCK_CLASS.search(classes.lower())
    )


def _is_hidden(element: HtmlElement, style: dict[str, str], classes: str) -> bool:
    if style and _is_hidden_by_style(element, style):
        return True
    if "display" in style:
        return False
    if element.get("hidden", "until-found") != "until-found":
        return True
    if element.tag == "dialog":
        return "open" not in element.attrib
    # A label is short. On a long block, a class that only resembles these means something else.
    is_label = _FOR_SCREEN_READERS.search(classes.lower()) and dom.prose_bytes(element) < MIN_STORY_BYTES
    is_marked = bool(is_label) or not _HIDING_CLASSES.isdisjoint(classes.split())
    return is_marked and not _SHOWN_ON_WIDE_SCREENS.search(classes)


def _is_hidden_by_style(element: HtmlElement, style: dict[str, str]) -> bool:
    def has(pattern: re.Pattern[str], *properties: str) -> bool:
        return any(pattern.fullmatch(style[name]) for name in properties if name in style)

    if style.get("display") == "none" or style.get("visibility") in ("hidden", "collapse"):
        return True
    if has(_FAR_AWAY, "left", "top", "right", "text-indent", "margin-left") or has(_CLIPPED_AWAY, "clip", "clip-path"):
        return True
    if style.get("overflow") == "hidden" and not any(name.startswith("padding-") for name in style):
        sizes = {style.get(name) for name in ("width", "height")}
        if sizes == {"1px"} or has(_ZERO, "height", "max-height", "width"):
            return True
    # On a container these only close the gaps between its children, or begin an animation.
    return not len(element) and "transform" not in style and has(_ZERO, "font-size", "opacity")


def _is_struck(element: HtmlElement, style: dict[str, str], classes: str) -> bool:
    if decoration := style.get("text-decoration-line") or style.get("text-decoration"):
        return "line-through" in decoration
    if element.tag in ("del", "s", "strike") or element.get("role") == "deletion":
        # `s` is also used to style the sign of a hashtag or mention.
        return element.text_content() not in ("#", "@")
    # On a block, "strike" is more likely the story's subject.
    return (element.tag == "span" and classes in _STRUCK_INLINE_CLASSES) or bool(_STRUCK_CLASS.search(classes.lower()))


def _unmark(element: HtmlElement) -> None:
    """trafilatura drops an element for a class that merely begins with "hidden" or "hide"."""
    classes = _HIDES_NOTHING_HERE.sub("", element.get("class", "")).split()
    element.set("class", dom.writable(" ".join(name for name in classes if name not in _HIDING_CLASSES)))


def _remove_hidden(body: HtmlElement, hidden: list[HtmlElement]) -> None:
    story = _hidden_story(body, hidden)
    for element in hidden:
        if story is not None and element is story:
            element.attrib.pop("hidden", None)
            _unmark(element)
        elif element.tag in dom.INLINE_TAGS:
            # The hidden sign in "1+1/2" is all that keeps its numbers apart.
            joins_numbers = dom.text_before(element)[-1:].isdigit() and dom.text_after(element)[:1].isdigit()
            dom.replace_with_text(element, " " * joins_numbers)
        else:
            dom.replace_with_text(element, "")


def _hidden_story(body: HtmlElement, hidden: list[HtmlElement]) -> HtmlElement | None:
    """Some pages hide their whole story until a script shows it."""
    is_hidden = set(hidden)
    sizes = {
        element: dom.unlinked_bytes(element) for element in hidden if is_hidden.isdisjoint(element.iterancestors())
    }
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest is None or sizes[largest] < MIN_STORY_BYTES:
        return None
    shown = dom.unlinked_bytes(body) - sum(sizes.values())
    if sizes[largest] <= shown:
        return None
    if dom.holds(largest, "h1"):
        return largest
    # Beside a hidden story in paragraphs, the labels of menus and forms do not count.
    if dom.prose_bytes(largest) >= MIN_STORY_BYTES:
        shown = dom.prose_bytes(body) - sum(map(dom.prose_bytes, sizes))
    return largest if shown < MIN_STORY_BYTES and sizes[largest] > STORY_RATIO * shown else None


def _remove_readings(tree: HtmlElement) -> None:
    styled = [span for span in tree.iter("span") if span.get("class") in _READING_CLASSES]
    for reading in reversed([*tree.iter("rt", "rp", "rtc"), *styled]):
        # Where end tags are left out, the parser puts the next base inside the reading.
        bases = [child.text_content() for child in reading if child.tag == "rb"]
        dom.replace_with_text(reading, "".join(bases))
        if bases:
            reading.tag = "rb"
