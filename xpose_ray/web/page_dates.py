"""When a page was published and last changed, and how that is known.

A date that is too early lets the future into past-only evidence, so only a statement about the page itself counts.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from lxml.html import HtmlElement

from xpose_ray.common.dates import find_day, read_time
from xpose_ray.web import dom
from xpose_ray.web.archives import original_url
from xpose_ray.web.json_ld import OTHER_WORKS, cited_ids, json_ld_objects, json_ld_scripts, without_other_works

MAX_BYLINE_CHARS = 70
MAX_BYLINE_TEXTS = 30
MAX_CHARS_BELOW_HEADLINE = 1000
MAX_CANDIDATES = 20
MIN_SENTENCE_WORDS = 8

_PUBLISHED = re.compile(
    r"publish(ed)?[-_.:]?(time|date|at|on)|pub(lication)?[-_.]?(date|time)|date[-_.]?published|date\.issued"
    r"|^(dc|dcterms|sailthru)[.:](date|issued)$|^article[.:]published$"
)
_MODIFIED = re.compile(r"(modified|updated)[-_.]?(time|date|at)|date[-_.]?modified|^dcterms\.modified$")
_ARTICLE = re.compile("Article|Posting|ClaimReview")
_SOMETHING_ELSE = re.compile(r"ImageObject|Comment|WebSite|Organization|Person|Book|Movie|Product|Claim\b")
_URL_DAY = re.compile(r"(?<![^/_-])(20\d\d)([/-]?)(\d\d)\2(\d\d)(?![^/_.-])")
_UPDATE = re.compile(r"updat|modifi|a[ckt]*tuali[sz]|à jour|aggiorn|новлен|güncel|更新|수정", re.IGNORECASE)
_FIELD_BREAK = re.compile(r"[|·•—–]| [-/] |\b(?:by|von|par|por)\b", re.IGNORECASE)
_ASIDE = re.compile(r"comment|related|sidebar|recommend|popular|trending|caption|ticker", re.IGNORECASE)
_CLAIM_CLASS = re.compile(r"(?<![a-z])claim(?!-?review)", re.IGNORECASE)
_CLAIM_LABEL = re.compile(
    r"\bclaim(?:ed)?(?: date| made| posted| published)?(?: on)?\W*(?:$|\d|\w+\.? \d)|\bdate of (?:the )?claim"
    r"|\b(?:stated|said|taken|shared|filmed) on\b",
    re.IGNORECASE,
)
_BYLINE_START = re.compile(r"\W*(?:by|posted|published|written|(?:last )?updated|this entry)\b", re.IGNORECASE)

Dated = tuple[datetime, str]


@dataclass(frozen=True)
class PageDates:
    """The times keep the page's own offset, which the workspace turns into UTC."""

    published_at: datetime | None = None
    modified_at: datetime | None = None
    date_source: str | None = None
    """`json_ld`, `meta`, `microdata`, `url`, `byline`, `script` or `date_element`."""


def page_dates(tree: HtmlElement, url: str | None) -> PageDates:
    page = _Page(tree, url)
    published, source = next(page.publication_dates(), (None, None))
    modified = max((time for time, _ in page.stated("dateModified", _MODIFIED)), default=None)
    return PageDates(published, modified if modified and (not published or modified > published) else None, source)


class _Page:
    def __init__(self, tree: HtmlElement, url: str | None) -> None:
        self._tree = tree
        self._url = url or ""
        self._objects: list[dict[str, Any]] = []
        self._dates_of_others: set[str] = set()
        cited = cited_ids(tree)
        for item in json_ld_objects(tree):
            if _SOMETHING_ELSE.search(str(item.get("@type"))) or str(item.get("@id")) in cited:
                self._dates_of_others.add(str(item.get("datePublished")))
            else:
                self._objects.append(item)
        # An embedded video has a date of its own, so the article goes first.
        self._objects.sort(key=lambda item: not _ARTICLE.search(str(item.get("@type"))))
        languages = tree.xpath('/html/@lang | /descendant::meta[@property="og:locale"]/@content')
        self._language = re.split("[-_]", languages[0].lower())[0] if languages else None

    def publication_dates(self) -> Iterator[Dated]:
        """The most trusted first."""
        stated = list(self.stated("datePublished", _PUBLISHED))
        if any("LiveBlogPosting" in str(item.get("@type")) for item in self._objects):
            # A live blog is written after it is published, so its text is as new as its last change.
            stated += self.stated("dateModified", _MODIFIED)
        if stated:
            # When two statements disagree, the later cannot let the future in.
            yield max(stated, key=lambda dated: dated[0])
        yield from self._only(self._microdata(), "microdata")
        yield from self._url_day()
        yield from self._byline()
        yield from self._only(self._in_scripts(), "script")
        yield from self._only(self._date_elements(), "date_element")

    def stated(self, json_ld_name: str, meta_name: re.Pattern[str]) -> Iterator[Dated]:
        """The first date in JSON-LD, and the first in a meta tag."""
        metas = (
            meta.get("content")
            for meta in self._tree.iter("meta")
            if (
                meta_name.search((meta.get("property") or meta.get("name") or "").lower())
                or (meta.get("itemprop") == json_ld_name and meta.getparent().tag == "head")
            )
            and not _is_in_other_work(meta)
        )
        for source, values in (("json_ld", (item.get(json_ld_name) for item in self._objects)), ("meta", metas)):
            times = (read_time(value, self._language) for value in islice(filter(None, values), MAX_CANDIDATES))
            if time := next(filter(None, times), None):
                yield time, source

    def _only(self, values: Iterable[str], source: str) -> Iterator[Dated]:
        """Several days in one kind of markup belong to several stories, and nothing says which is the page's."""
        times = [time for value in islice(values, MAX_CANDIDATES) if (time := read_time(value, self._language))]
        if len({time.date() for time in times}) == 1:
            yield times[0], source

    def _microdata(self) -> list[str]:
        marked = self._tree.xpath(
            '/descendant::*/@itemprop[contains(., "datePublished")]/.. | /descendant::time[@pubdate]'
            ' | (/descendant::time | /descendant::abbr)[contains(concat(" ", @class, " "), " published ")]'
        )
        return [
            node.get("content") or node.get("datetime") or node.get("title") or node.text_content()
            for node in marked
            if not _is_aside(node) and not _is_in_other_work(node)
        ]

    def _url_day(self) -> Iterator[Dated]:
        for url in [self._url, *self._tree.xpath('/descendant::link[@rel="canonical"]/@href')[:1]]:
            match = _URL_DAY.search(original_url(url).partition("?")[0])
            if match and (day := find_day(f"{match[1]}-{match[3]}-{match[4]}")):
                yield day, "url"

    def _byline(self) -> Iterator[Dated]:
        """A date that stands on a short line just below the headline, or else just above it."""
        if (headline := self._headline()) is None:
            return
        shown = "(self::time or self::text()[normalize-space()][not(parent::script or parent::style)])"
        below = headline.xpath(f"following::node()[{shown}][position() <= {MAX_BYLINE_TEXTS}]")
        above = headline.xpath(f"preceding::node()[{shown}][position() <= 3]")
        for nodes in (below, reversed(above)):
            # Two unlabelled days in one byline: the later cannot let the future in.
            if times := list(self._first_dates(nodes)):
                yield max(times, key=datetime.date), "byline"

    def _first_dates(self, nodes: Iterable[Any]) -> Iterator[datetime]:
        """The first date among texts and `time` elements, and any that follow before the body or the word "updated"."""
        passed, found = 0, False
        for node in nodes:
            if isinstance(node, HtmlElement):
                text, holder, time = "", node, read_time(node.get("datetime"), self._language)
            else:
                text = " ".join(node.split())
                holder = node.getparent().getparent() if node.is_tail else node.getparent()
                time = find_day(text, self._language) if _may_be_byline(text) else None
            passed += len(text)
            if passed > MAX_CHARS_BELOW_HEADLINE or (found and (len(text) > MAX_BYLINE_CHARS or _UPDATE.search(text))):
                return
            if time and _may_date_page(holder) and not _CLAIM_LABEL.search(text):
                found = True
                yield time

    def _headline(self) -> HtmlElement | None:
        """The heading that repeats the page's title, or else its only `h1`."""
        titles = self._tree.xpath('//title/text() | //meta[@property="og:title"]/@content')
        title = _letters(" ".join(titles))
        headings = [(node, _letters(node.text_content())) for node in self._tree.iter("h1", "h2", "h3")]
        if repeats := [(node, text) for node, text in headings if len(text) >= 8 and text in title]:
            return max(repeats, key=lambda heading: (len(heading[1]), heading[0].tag == "h1"))[0]
        first_level = [node for node, text in headings if node.tag == "h1" and text]
        return first_level[0] if len(first_level) == 1 else None

    def _in_scripts(self) -> list[str]:
        """From an article's JSON-LD that does not parse, or that lies under another object."""
        scripts = filter(_ARTICLE.search, map(without_other_works, json_ld_scripts(self._tree)))
        own = " ".join(script for script in scripts if '"Claim"' not in script)
        dates = re.findall(r'"datePublished"\s*:\s*"([^"]+)"', own)
        return [date for date in dates if date not in self._dates_of_others]

    def _date_elements(self) -> Iterator[str]:
        marked = self._tree.xpath('//body//*[self::time or contains(@class, "date") or contains(@class, "Date")]')
        return (
            node.get("datetime") or dom.shown_text(node)
            for node in marked
            if not dom.is_inside(node, "a", "footer")
            and _may_date_page(node)
            and not _CLAIM_LABEL.search(node.text_content()[:MAX_BYLINE_CHARS])
        )


def _may_be_byline(text: str) -> bool:
    """After its date a byline ends, or starts another field. A line that reads on is a sentence about some event."""
    rest = _FIELD_BREAK.split(re.split(r"\d{4}", text)[-1])[0]
    return len(text) <= MAX_BYLINE_CHARS and sum(len(word) >= 4 and word[0].isalpha() for word in rest.split()) < 3


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text).lower()


def _may_date_page(node: HtmlElement) -> bool:
    return not (_is_aside(node) or _is_in_other_work(node) or _is_marked_as_claim(node) or _is_in_sentence(node))


def _is_in_other_work(node: HtmlElement) -> bool:
    """By microdata or RDFa, such as the claim that a fact-check reviews."""
    for above in node.iterancestors():
        properties = f"{above.get('itemprop', '')} {above.get('property', '')}"
        if any(name in OTHER_WORKS for name in re.findall(r"\w+", properties)):
            return True
        if re.search(r"\b(?:Claim|Comment|Quotation)$", above.get("itemtype") or above.get("typeof") or ""):
            return True
    return False


def _is_marked_as_claim(node: HtmlElement) -> bool:
    """By a class, or by a label on its line or just before it."""
    near = [above for above in dom.upwards(node, 2) if not dom.holds(above, "h1")]
    labels = [dom.text_before(node), node.xpath("string(preceding::text()[normalize-space()][1][not(ancestor::h1)])")]
    return any(_CLAIM_CLASS.search(above.get("class", "")) for above in near) or any(
        len(label.strip()) <= MAX_BYLINE_CHARS and _CLAIM_LABEL.search(label) for label in labels
    )


def _is_in_sentence(node: HtmlElement) -> bool:
    """A date in a sentence is that of some event."""
    before, after = dom.text_before(node).strip(), dom.text_after(node).strip()
    if _BYLINE_START.match(before):
        return False
    words = re.findall(r"[^\W\d]+", f"{before} {after}")
    ends_sentence = after.rstrip("\"'”’)").endswith((*".!?。",)) and not after.endswith(".m.")
    return (ends_sentence and len("".join(words)) >= 6) or sum(map(str.islower, words)) >= MIN_SENTENCE_WORDS


def _is_aside(node: HtmlElement) -> bool:
    # Only the nearest few: a whole layout is often wrapped in a class such as "with-sidebar".
    near = (above for above in dom.upwards(node, 3) if above.tag not in ("body", "html", "article"))
    is_named = any(_ASIDE.search(above.get("class", "")) for above in near)
    return is_named or any(above.tag in ("aside", "nav", "figcaption", "blockquote") for above in dom.upwards(node))
