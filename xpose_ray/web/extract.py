"""A page's HTML to its title, body and dates."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from html import escape, unescape
from typing import TYPE_CHECKING

from xpose_ray.web.claim_reviews import claim_reviews, fact_check_row, site_of
from xpose_ray.web.fact_checks import declares_fact_check, has_claim_review, is_fact_check_url, publisher_at

if TYPE_CHECKING:
    from lxml.html import HtmlElement

    from xpose_ray.web.page_dates import PageDates
    from xpose_ray.workspace.units import Row

# Part of the recipe: raise it when a change here, or in a module that this one calls, should redo stored pages.
EXTRACTION_VERSION = 3

# libxml2 stops reading a page at this depth.
MAX_HTML_DEPTH = 256
# A story in this many characters of paragraphs, with this share of the page's text, is first read without fallbacks.
MIN_PLAIN_STORY_CHARS = 600
MIN_PLAIN_STORY_SHARE = 0.4
# That text stands if it has nearly all of the story, and leaves too little for a fallback to find twice as much.
MIN_FOUND_OF_STORY = 0.9
MIN_FOUND_OF_PAGE = 0.55

# Many sites escape a title twice.
_ENTITY = re.compile(r"&#?\w+;")
_CLOSING_TAG = re.compile(r"</(p|section|article|em|div)>")


@dataclass(frozen=True)
class Article:
    title: str
    text: str
    dates: "PageDates"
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
    import trafilatura
    from lxml.html import document_fromstring
    from trafilatura.metadata import extract_title

    from xpose_ray.web.page_dates import PageDates, page_dates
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
    tree = trafilatura.load_html(html)
    if tree is None:
        return Article("", "", PageDates(), "no_text")
    window_title = " ".join((tree.findtext(".//title") or "").split())
    shared_titles = tree.xpath('/descendant::meta[@property="og:title"]/@content')
    title = next(filter(str.strip, shared_titles), window_title or extract_title(tree) or "")
    title = " ".join(_ENTITY.sub(lambda entity: unescape(entity[0]), title).split())
    dates, is_fact_check = page_dates(tree, url), declares_fact_check(tree)
    reviews, has_unread_review = _reviews(tree, is_fact_check and has_claim_review(tree), dates)
    text = _text(tree, url)
    if len(_CLOSING_TAG.findall(text)) >= 3 and text.count("<p") >= text.count("\n"):
        # Some sites ship the article as escaped markup, for a script to put in place.
        text = _text(document_fromstring(f"<html><body>{text}</body></html>"), None) or text
    dropped = wall_reason(title, text)
    if not (dropped or text.strip()):
        dropped = "nested_too_deeply" if tree.xpath(f"boolean({'/*' * (MAX_HTML_DEPTH - 1)})") else "no_text"
    return Article(title, text, dates, dropped, is_fact_check, reviews, has_unread_review)


def _reviews(tree: "HtmlElement", is_marked: bool, dates: "PageDates") -> "tuple[list[Row], bool]":
    """The ratings in the page's markup, and whether any could not be read."""
    from xpose_ray.web.json_ld import json_ld_objects
    from xpose_ray.web.microdata import marked_items

    objects = list(json_ld_objects(tree))
    by_id = {str(each["@id"]): each for each in objects if "@id" in each and "name" in each}
    marked = marked_items(tree, "ClaimReview") if is_marked else []
    # `ratings` gives each its address, which a saved page may not have yet.
    read = [fact_check_row(review, "about:blank", by_id) for review in claim_reviews([*objects, *marked])]
    # A page may say the same in two kinds of markup.
    rows: dict[object, Row] = {}
    for row in filter(None, read):
        rows.setdefault((row["claim"], row["rating"]), row | {"reviewed_at": row["reviewed_at"] or dates.published_at})
    return list(rows.values()), None in read or (is_marked and not rows)


def _text(tree: "HtmlElement", url: str | None) -> str:
    import trafilatura

    from xpose_ray.web.preparation.prepare import prepare_tree
    from xpose_ray.web.preparation.pruning import page_chars, printed_chars, unlinked_chars

    holder = prepare_tree(tree)
    # The fallback extractors often read a page that is laid out as a table better.
    if holder is not None and not holder.xpath("boolean(ancestor-or-self::table)"):
        story, page = sum(map(unlinked_chars, holder.iter("p"))), page_chars(tree)
        if story >= max(MIN_PLAIN_STORY_CHARS, MIN_PLAIN_STORY_SHARE * page):
            # Beside its menus a story would seem a small share of the page, and trafilatura would search again.
            text = trafilatura.extract(tree, url=url, include_comments=False, fast=True, prune_xpath="//nav") or ""
            if printed_chars(text) >= max(MIN_FOUND_OF_STORY * story, MIN_FOUND_OF_PAGE * page):
                return text
    return trafilatura.extract(tree, url=url, include_comments=False) or ""
