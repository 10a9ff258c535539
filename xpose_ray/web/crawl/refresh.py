"""Pages that send a browser on with a `refresh` meta tag or header, as a redirect would."""

import re
from contextlib import suppress

from lxml.etree import ParserError
from lxml.html import HtmlElement, HTMLParser, document_fromstring
from yarl import URL

from xpose_ray.errors import ItemError
from xpose_ray.web.download import web_url

# The tag is in the head, and this parse has no child process to limit its time.
MAX_PARSED_BYTES = 2**16
MAX_IMMEDIATE_S = 1
MAX_STUB_DELAY_S = 30
MAX_STUB_CHARS = 300

_TAG = re.compile(rb"http-equiv\s*=\s*[\"']?\s*refresh", re.IGNORECASE)
_CONTENT = re.compile(r"\s*(\d*\.?\d+)(?:\s*[;,]\s*|\s+)(?:url\s*=\s*)?(\S.*)", re.IGNORECASE | re.DOTALL)


def refresh_target(html: bytes, url: URL, header: str | None = None) -> URL | None:
    """Where the page sends its reader at once, or after a short wait if it has nothing to read itself."""
    start = html[:MAX_PARSED_BYTES]
    if not (header or _TAG.search(start)):
        return None
    try:
        tree = document_fromstring(start.decode(errors="replace").encode(), HTMLParser(encoding="utf-8"))
    except ParserError:
        tree = document_fromstring("<html></html>")
    shown = tree.xpath("//body//text()[not(ancestor::script or ancestor::style)]")
    is_stub = len(html) == len(start) and len(" ".join("".join(shown).split())) <= MAX_STUB_CHARS
    for content in [header or "", *_contents(tree, is_stub)]:
        match = _CONTENT.fullmatch(content)
        if match and float(match[1]) <= (MAX_STUB_DELAY_S if is_stub else MAX_IMMEDIATE_S):
            with suppress(ItemError):
                base = web_url(tree.xpath("string(//base/@href)"), url)
                if (target := web_url(match[2].strip().strip("'\""), base)) != url:
                    return target
    return None


def _contents(tree: HtmlElement, is_stub: bool) -> list[str]:
    # On a page with a story, a tag in `noscript` leads to a request to turn on JavaScript.
    tags = tree.iter("meta") if is_stub else tree.xpath("//meta[not(ancestor::noscript)]")
    return [tag.get("content", "") for tag in tags if tag.get("http-equiv", "").strip().lower() == "refresh"]
