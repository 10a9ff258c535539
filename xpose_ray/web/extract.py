"""A page's HTML to its title, body and dates."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from html import escape, unescape
from typing import TYPE_CHECKING

from lxml.html import document_fromstring

from xpose_ray.web.fact_checks import (
    calls_itself_a_fact_check,
    fact_checks_on,
    has_claim_review,
    is_fact_check_url,
    publisher_at,
    site_of,
)
from xpose_ray.web.page_dates import PageDates, page_dates

if TYPE_CHECKING:
    from xpose_ray.workspace.units import Row

# Part of the recipe: raise it when a change here, or in a module that this one calls, should redo stored pages.
EXTRACTION_VERSION = 3

# libxml2 stops reading a page at this depth.
MAX_HTML_DEPTH = 256

# Many sites escape a title twice.
_ENTITY = re.compile(r"&#?\w+;")
_CLOSING_TAG = re.compile(r"</(p|section|article|em|div)>")


@dataclass(frozen=True)
class Article:
    title: str
    text: str
    dates: PageDates
    dropped: str | None
    """Why this is no evidence, such as `no_text`, `consent_wall`, `error_page` or `pdf_damaged_or_locked`."""
    declares_fact_check: bool = False
    fact_checks: "Sequence[Row]" = ()
    """What its ClaimReview markup says."""
    has_unread_review: bool = False
    """Whether some of that markup is damaged, or names no claim."""

    def ratings(self, address: str) -> "list[Row]":
        """Any site can mark a page up as a fact-check in another's name, so it speaks only for its own address."""
        return [
            row | {"fact_check_url": address, "publisher": publisher_at(site_of(address), row["publisher"])}
            for row in self.fact_checks
        ]

    def page_row(self, url: str | None) -> "Row":
        row = page_row(url, self.title, self.text, "full")
        return {**row, **asdict(self.dates), "is_fact_check": row["is_fact_check"] or self.declares_fact_check}


def page_row(url: str | None, title: str, text: str, kind: str) -> "Row":
    # Not at the top: the workspace brings in DuckDB and Arrow, which an extracting child would wait for in vain.
    from xpose_ray.workspace.keys import page_id

    content = {"url": url, "title": title, "text": text, "is_fact_check": is_fact_check_url(url)}
    return {"page_id": page_id(url, title, text), **content, "kind": kind, "images": [], "image_hashes": []}


def is_pdf(data: bytes) -> bool:
    return data.startswith(b"%PDF-")


def as_document(html: bytes, title: str = "") -> bytes:
    """A table's cell may hold only an article's markup, which trafilatura would take for no page at all."""
    # UTF-16 and gzip have zero bytes.
    if is_pdf(html) or b"\0" in html[:1024] or re.search(rb"(?i)<(html|head|body)[\s>]", html):
        return html
    heading = escape(title).encode("ascii", "xmlcharrefreplace")
    return b"<html><head><title>%b</title></head><body>%b</body></html>" % (heading, html)


def extract_article(html: bytes, url: str | None) -> Article:
    from trafilatura import load_html
    from trafilatura.metadata import extract_title

    from xpose_ray.web.preparation.prepare import story_text
    from xpose_ray.web.walls import wall_reason

    if is_pdf(html):
        from pypdfium2 import PdfiumError

        from xpose_ray.web.pdf import title_and_text

        try:
            title, text = title_and_text(html)
        except PdfiumError:
            return Article("", "", PageDates(), "pdf_damaged_or_locked")
        # A file's own dates say when it was made or printed, and not when it was published.
        return Article(title, text, PageDates(), None if text else "no_text")
    # This also decodes the bytes. It needs faust-cchardet beside it to get legacy encodings right.
    if (tree := load_html(html)) is None:
        return Article("", "", PageDates(), "no_text")
    window_title = " ".join((tree.findtext(".//title") or "").split())
    shared_titles = tree.xpath('/descendant::meta[@property="og:title"]/@content')
    title = next(filter(str.strip, shared_titles), window_title or extract_title(tree) or "")
    title = " ".join(_ENTITY.sub(lambda entity: unescape(entity[0]), title).split())
    dates, is_marked = page_dates(tree, url), has_claim_review(tree)
    is_fact_check = is_marked or calls_itself_a_fact_check(tree)
    fact_checks, has_unread = fact_checks_on(tree, is_marked, dates.published_at)
    text = story_text(tree, url)
    if len(_CLOSING_TAG.findall(text)) >= 3 and text.count("<p") >= text.count("\n"):
        # Some sites ship the article as escaped markup, for a script to put in place.
        text = story_text(document_fromstring(f"<html><body>{text}</body></html>"), None) or text
    dropped = wall_reason(title, text)
    if not (dropped or text.strip()):
        dropped = "nested_too_deeply" if tree.xpath(f"boolean({'/*' * (MAX_HTML_DEPTH - 1)})") else "no_text"
    return Article(title, text, dates, dropped, is_fact_check, fact_checks, has_unread)
