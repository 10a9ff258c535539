"""A post's quotes, each with what is known of its page."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import regex

from xpose_ray.evidence.excluded import ExcludedSources
from xpose_ray.evidence.snippets.stage import source_of, tie_of
from xpose_ray.evidence.texts import cited
from xpose_ray.text.duplicates import is_copy
from xpose_ray.workspace.schemas import FLAG, texts
from xpose_ray.workspace.units import Row

WHEN = regex.compile(
    r"\b(?:today(?!['’]s)|tonight|yesterday|last night|this (?:morning|afternoon|evening)|right now"
    r"|hoy|ayer|anoche|hoje|ontem|aujourd['’]hui|heute|gestern|اليوم|أمس)\b|今天|今日|昨[天日晚]",
    regex.IGNORECASE,
)
_AS_NEWS = regex.compile(r"\b(?:happening now|breaking|just in|última hora|عاجل)\b|刚刚|突发", regex.IGNORECASE)
_FRESH, _OLD = timedelta(days=2), timedelta(days=14)


class Quote(NamedTuple):
    page_id: str
    text: str
    cited: str
    source: str | None = None
    title: str | None = None
    selector_stance: str | None = None
    age: Literal["fresh", "old"] | None = None
    """For a post that tells of something that has just happened: whether the page is of those days, or well before."""
    photo: Literal["same", "other"] | None = None
    """Whether the page has the post's photo. None if the post has none, or if only a live search says so."""
    is_repost: bool = False
    is_fact_check: bool = False
    is_brought: bool = False


QUOTE_FIELDS = texts(*Quote._fields) | dict.fromkeys(("is_repost", "is_fact_check", "is_brought"), FLAG)


def quotes_of(post: Row, said: str, excluded: ExcludedSources) -> list[Quote]:
    """Each quote and caption once, in the search's order."""
    pages = {page["page_id"]: page for page in post["found"]}
    by_image = {page["page_id"] for page in post["found"] if page["route"] == "image"}
    verified = {page["page_id"] for page in post["found"] if page["verified_image"]}

    def quote(row: Row) -> Quote:
        page, text = pages[page_id := row["page_id"]], row["text"]
        return Quote(
            page_id,
            text,
            cited(text, row["spans"] or ()),
            source_of(page),
            page["title"],
            row["selector_stance"],
            age=_age(said, post["posted_at"], page["published_at"]),
            photo="same" if page_id in verified else "other" if post["images"] and page_id not in by_image else None,
            is_repost=bool(excluded.filter.reason(page["page_url"])) and is_copy(said, text),
            is_fact_check=bool(page["is_fact_check"]),
            is_brought=tie_of(page_id, post["found"]) == "user",
        )

    return list(dict.fromkeys(quote(row) for row in post["excerpts"] if row["text"]))


def is_told_as_news(post: str) -> bool:
    return bool(WHEN.search(post) or _AS_NEWS.search(post))


def _age(post: str, posted_at: datetime | None, published_at: datetime | None) -> Literal["fresh", "old"] | None:
    if not (posted_at and published_at and is_told_as_news(post)):
        return None
    return "fresh" if abs(posted_at - published_at) <= _FRESH else "old" if posted_at - published_at > _OLD else None
