"""The texts that a page attaches to a picture, and which of them say something: no credits, file names or repeats."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import regex
from lxml.html import HtmlElement

from xpose_ray.evidence.captions.pictures import Picture, meta_name

TEXT_ATTRIBUTES = ("data-caption", "data-image-caption", "caption", "alt", "data-alt", "imagealt", "image-alt", "title")
MAX_COPIES = 8
MAX_FRAME_DEPTH = 6
# An element with more text than this is the article, and no frame around a picture.
MAX_FRAME_CHARS = 1500

_CAPTION_CLASS = re.compile(r"caption|cutline|legende|leyenda|didascalia|bildunterschrift|(?:img|pic|image)[-_]?desc")
_CREDIT_CLASS = re.compile(r"credit|copyright|byline|attribution|photographer")
_HIDDEN_CLASS = re.compile(r"sr-only|visually-?hidden|screen-reader|off-screen|toggle|hide-caption")
_NOT_TEXT = ("script", "style", "button", "svg", "noscript", "template")
_WITHIN_A_LINE = ("a", "b", "i", "em", "strong", "u", "sub", "sup", "font")
_MARKUP = re.compile(r"</?[a-z][^<>]*>")

MAX_LINE_CHARS = 1000
MAX_LINES = 5
MIN_LETTERS = 4

_AGENCY = r"(?:Getty(?: Images)?|Reuters|REUTERS|AFP|AP(?: Photo)?|EPA|PTI|ANI|dpa|Shutterstock|iStock|Alamy|Unsplash)"
_CREDIT_LABEL = (
    r"(?:©|\b(?i:(?:(?:file )?(?:photo(?:graph)?|image|picture|pic|foto)s?(?: credits?| source)?|credits?|source"
    r"|copyright|cr[ée]dito?s?|quelle|bild|фото|источник)\s?:|(?:photo(?:graph)?|image|picture) (?:by|courtesy)\b)"
    r"|(?:图片来源|来源|摄影|供图|[图圖])[:：／])"
)
# A credit runs to the end of its line, so a long text after such a label is the caption itself.
_CREDIT = regex.compile(
    rf"[(\[（|]?\s?{_CREDIT_LABEL}.{{0,60}}$|[(\[][^()\[\]]{{0,60}}\b{_AGENCY}\b[^()\[\]]{{0,60}}[)\]]\.?$"
    rf"|(?:^|(?<=[.!?] ))(?:[^./]{{1,40}}(?:/ ?| via )){{0,2}}{_AGENCY}(?: ?/[^./]{{1,40}}){{0,2}}$"
)
_FILE_NAME = regex.compile(
    r"(?i).*\.(?:jpe?g|png|webp|gif|avif)|https?://\S+|(?=.*[\d_]|.*-.*-)[\w.-]+|(?:img|dsc|screen ?shot)[\s\d_.:-].*",
    regex.ASCII,
)
_PLACEHOLDER = regex.compile(
    r"(?i)(?:(?:an?|the|featured|article|file|representational|representative|stock|story|main|no) )*"
    r"(?:image|photo|picture|thumbnail|logo|placeholder|caption|undefined|null|none|alt|图片|资料图片?)(?: \d+)?\.?"
)


class Description(NamedTuple):
    text: str
    marked_as_credit: bool = False


def describe(copies: Sequence[Picture], pictures: Sequence[Picture]) -> list[Description]:
    """All that is said of one image's `copies`, among the page's `pictures`. Captions come before attributes."""
    own = [picture.element for picture in copies]
    others = {picture.element for picture in pictures if picture.photo_url} - set(own)
    images = [element for element in own if element.tag != "meta"][:MAX_COPIES]
    found = [text for image in images for caption in _captions(image, others) for text in _read(caption)]
    values = [image.get(name, "") for image in images for name in TEXT_ATTRIBUTES]
    values += [_shared_alt(element) for element in own[:MAX_COPIES] if element.tag == "meta"]
    found += [Description(_MARKUP.sub(" ", html.unescape(value))) for value in values]
    tidy = (each._replace(text=_squeezed(each.text)) for each in found)
    return list(dict.fromkeys(each for each in tidy if each.text))


def _captions(image: HtmlElement, others: set[HtmlElement]) -> list[HtmlElement]:
    """Those in the smallest element around the image that has any, short of one that other pictures share."""
    inner = image
    for frame in islice(image.iterancestors(), MAX_FRAME_DEPTH):
        shared = not others.isdisjoint(frame.iter("img", "amp-img"))
        if shared or frame.tag in ("body", "article") or len(_squeezed("".join(_words(frame, [])))) > MAX_FRAME_CHARS:
            beside = frame.findall("figcaption") if frame.tag == "figure" else islice(inner.itersiblings("*"), 1)
            return list(filter(_is_caption, beside))
        if captions := list(_outermost_captions(frame)):
            return captions
        inner = frame
    return []


def _outermost_captions(frame: HtmlElement) -> Iterator[HtmlElement]:
    for child in frame.iterchildren("*"):
        yield from [child] if _is_caption(child) else _outermost_captions(child)


def _is_caption(element: HtmlElement) -> bool:
    if element.tag == "figcaption":
        return True
    # WordPress gives the whole frame the class `wp-caption`.
    named = _CAPTION_CLASS.search(_roles(element)) and element.tag not in ("img", *_NOT_TEXT)
    return bool(named and element.find(".//img") is None and element.text_content().strip())


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _roles(element: HtmlElement) -> str:
    return f"{element.get('class', '')} {element.get('itemprop', '')}".lower()


def _read(caption: HtmlElement) -> list[Description]:
    credits: list[str] = []
    text = "".join(_words(caption, credits))
    return [Description(text), *(Description(credit, marked_as_credit=True) for credit in credits)]


def _words(element: HtmlElement, credits: list[str]) -> Iterator[str]:
    """The text that a reader sees, but for the parts marked as credits, which go to `credits`."""
    yield element.text or ""
    for child in element:
        if isinstance(child.tag, str) and child.tag not in _NOT_TEXT and not _HIDDEN_CLASS.search(_roles(child)):
            gap = "" if child.tag in _WITHIN_A_LINE else " "
            if child.tag == "cite" or _CREDIT_CLASS.search(_roles(child)):
                credits.append(child.text_content())
            else:
                yield from (gap, *_words(child, credits), gap)
        yield child.tail or ""


def _shared_alt(meta: HtmlElement) -> str:
    """Open Graph puts an image's details after it, up to the next image."""
    prefix = meta_name(meta).partition("image")[0]
    for after in meta.itersiblings("meta"):
        if meta_name(after) == f"{prefix}image:alt":
            return str(after.get("content", ""))
        if meta_name(after) == f"{prefix}image":
            break
    return ""


def useful_texts(descriptions: Iterable[Description]) -> list[str]:
    texts = (_CREDIT.sub("", each.text[:MAX_LINE_CHARS]).strip() for each in descriptions if not each.marked_as_credit)
    return [
        text
        for text in texts
        if sum(map(str.isalpha, text)) >= MIN_LETTERS
        and not (_FILE_NAME.fullmatch(text) or _PLACEHOLDER.fullmatch(text))
    ]


def caption_lines(title: str | None, descriptions: Iterable[Description]) -> list[str]:
    """The title and the useful texts, but for any whose words stand in another."""
    by_words: dict[str, str] = {}
    for text in [" ".join((title or "").split())[:MAX_LINE_CHARS], *useful_texts(descriptions)]:
        by_words.setdefault(regex.sub(r"\W+", "", text.casefold()), text)
    lines = [text for words, text in by_words.items() if words and sum(words in other for other in by_words) == 1]
    return lines[:MAX_LINES]
