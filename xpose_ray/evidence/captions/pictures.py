"""The pictures on a page, and how one is found by its address, which a site varies with size, format and server."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote, urljoin, urlsplit

from lxml.etree import ParserError
from lxml.html import HtmlElement, fragment_fromstring

from xpose_ray.workspace.keys import content_id

MIN_SIDE_PX = 100
# A shorter `data:` image is an icon, or a blurred stand-in for one that has yet to load.
MIN_EMBEDDED_CHARS = 2000
SHARING_TAGS = ("og:image", "og:image:url", "og:image:secure_url", "twitter:image", "twitter:image:src")

# Each lazy loader has its own name for the real address: data-src, data-lazy-src, data-original, data-srcset...
_ADDRESS_ATTRIBUTE = re.compile(r"src|original|lazy|(?:^|-)(?:url|file|image|img|href)$")
_IMAGE_FILE = re.compile(r"\.(?:jpe?g|png|webp|gif|avif)(?![a-z0-9])", re.IGNORECASE)
_DECORATION = re.compile(r"\.svg|(?<![a-z])(?:logo|icon|avatar|sprite|spacer|pixel|blank|placeholder)", re.IGNORECASE)
# An address may hold commas, so only one after a descriptor or before a space ends it.
_SRCSET_SEPARATOR = re.compile(r"\s[\d.]+[wxh]\s*(?:,|$)|,\s")

# A path segment this long is a digest or a slug, which names one image wherever it is served from.
TELLING_SEGMENT_CHARS = 16

_EXTENSIONS = re.compile(r"(?:\.(?:jpe?g|png|webp|gif|avif))+$")
_SIZE_SUFFIX = re.compile(r"(?:[-_]\d{2,4}x\d{2,4}|-scaled|@\dx)$")
_PROXIED = re.compile(r"[=/](https?://[^&/]+/[^&]+)")


@dataclass(frozen=True, eq=False)
class Picture:
    element: HtmlElement
    """An `img`, or the `meta` of the image that the page is shared with."""
    urls: tuple[str, ...]
    """Lazy ones first, since `src` then holds a stand-in."""

    @property
    def photo_url(self) -> str | None:
        """None for what is, by its name or its stated size, only decoration."""
        sides = (self.element.get(name, "") for name in ("width", "height"))
        if any(re.fullmatch(r"[0-9]{1,3}", side) and int(side) < MIN_SIDE_PX for side in sides):
            return None
        return next((url for url in self.urls if not _DECORATION.search(url.rpartition("/")[2])), None)


def page_pictures(tree: HtmlElement, page_url: str | None) -> list[Picture]:
    """In the page's order."""
    base = absolute(next(iter(tree.xpath("//base/@href")), ""), page_url)
    pictures = []
    for element in _elements(tree):
        references = (reference.strip() for reference in _references(element))
        names = (embedded_name(each) if each.startswith("data:") else each for each in references)
        urls = [absolute(name, base) for name in names if name]
        if urls:
            pictures.append(Picture(element, tuple(dict.fromkeys(urls))))
    return pictures


def embedded_name(data_url: str) -> str:
    """What stands for the address of an image that is written into its page. Empty for one that is no photo."""
    return f"embedded-{content_id(data_url)[:12]}" if len(data_url) >= MIN_EMBEDDED_CHARS else ""


def absolute(reference: str, base: str | None) -> str:
    with suppress(ValueError):
        return urljoin(base or "", reference)
    return reference


def meta_name(element: HtmlElement) -> str:
    return str(element.get("property") or element.get("name") or "").lower()


def _elements(tree: HtmlElement) -> Iterator[HtmlElement]:
    for element in tree.iter("meta", "img", "amp-img", "textarea"):
        if element.tag != "textarea":
            yield element
        elif "<img" in (element.text or ""):
            # Some sites ship the article in a text area, for a script to put in place.
            with suppress(ValueError, AssertionError, ParserError):
                yield from fragment_fromstring(element.text, create_parent=True).iter("img")


def _references(element: HtmlElement) -> Iterator[str]:
    if element.tag == "meta":
        yield element.get("content", "") if meta_name(element) in SHARING_TAGS else ""
        return
    frame = next(element.iterancestors("picture"), None)
    for each in [element, *(() if frame is None else frame.iter("source"))]:
        for name, value in sorted(each.attrib.items(), key=lambda attribute: attribute[0] == "src"):
            if "srcset" in name:
                yield from _SRCSET_SEPARATOR.split(value)
            elif name == "src" or (_ADDRESS_ATTRIBUTE.search(name) and _is_address(value)):
                yield value
    # A thumbnail links to its original.
    if (link := next(element.iterancestors("a"), None)) is not None and _IMAGE_FILE.search(link.get("href", "")):
        yield link.get("href")


def _is_address(value: str) -> bool:
    return bool(re.match(r"\s*(?:https?:)?/", value) or (_IMAGE_FILE.search(value) and not re.search("[{<]", value)))


def locate(pictures: Sequence[Picture], urls: Iterable[str]) -> list[Picture]:
    """The pictures that are the image at any of these addresses."""
    wanted = {name for url in urls for name in _names(url)}
    return [picture for picture in pictures if any(wanted & _names(url) for url in picture.urls)]


def _names(url: str) -> set[str]:
    """The address itself, and what stays of it in the image's other sizes."""
    url = unquote(unquote(url))
    # A resizing proxy names the original in its path, or in its query if the path names no image.
    path = url.partition("?")[0]
    inner = _PROXIED.findall(path if _EXTENSIONS.search(path.lower()) else url)
    try:
        parts = urlsplit(inner[-1] if inner else url)
    except ValueError:
        return {url}
    host, segments = parts.netloc.lower().removeprefix("www."), list(filter(None, parts.path.split("/")))
    exact = f"{host}/{'/'.join(segments)}?{parts.query}"
    # Without a file's extension, it may be the query that says which image is meant.
    if not segments or (parts.query and not _EXTENSIONS.search(segments[-1].lower())):
        return {exact}
    segments[-1] = _SIZE_SUFFIX.sub("", _EXTENSIONS.sub("", segments[-1].lower()))
    telling = [place for place, segment in enumerate(segments) if len(segment) >= TELLING_SEGMENT_CHARS]
    return {exact, "/".join(segments[telling[-1] :] if telling else [host, *segments])}
