"""A post's quotes, each with what is known of its page that limits the stance it can take."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import regex

from xpose_ray.evidence.excerpts import Tie
from xpose_ray.evidence.excerpts.citations import cited
from xpose_ray.evidence.excluded import ExcludedSources
from xpose_ray.evidence.snippets.stage import source_of, tie_of
from xpose_ray.text.denials import is_hearsay, is_question, rejects
from xpose_ray.text.duplicates import is_copy
from xpose_ray.workspace.schemas import FLAG, texts
from xpose_ray.workspace.units import Row

WHEN = regex.compile(
    r"\b(?:today(?!['’]s)|tonight|yesterday|last night|this (?:morning|afternoon|evening)"
    r"|hoy|ayer|anoche|hoje|ontem|aujourd['’]hui|heute|gestern|اليوم|أمس)\b|今天|今日|昨[天日晚]",
    regex.IGNORECASE,
)
_AS_NEWS = regex.compile(
    r"\b(?:right now|happening now|live from|as we speak|breaking|just in|última hora|عاجل)\b|刚刚|突发",
    regex.IGNORECASE,
)
_FRESH, _OLD = timedelta(days=2), timedelta(days=14)


class Quote(NamedTuple):
    page_id: str
    text: str
    cited: str
    source: str | None
    tie: Tie
    selector_stance: str | None
    may_support: bool
    age: Literal["fresh", "old"] | None
    """For a post that tells of something that has just happened: whether the page is of those days, or well before."""


QUOTE_FIELDS = texts(*Quote._fields) | {"may_support": FLAG}


def quotes_of(post: Row, said: str, excluded: ExcludedSources) -> list[Quote]:
    """Each quote and caption once, in the search's order."""
    pages = {page["page_id"]: page for page in post["found"]}

    def quote(row: Row) -> Quote:
        page, text = pages[row["page_id"]], row["text"]
        is_repost = bool(excluded.filter.reason(page["page_url"])) and is_copy(said, text)
        return Quote(
            row["page_id"],
            text,
            cited(text, row["spans"] or ()),
            source_of(page),
            tie_of(row["page_id"], post["found"]),
            row["selector_stance"],
            may_support=not (is_repost or only_repeats(said, text, page["title"] or "", page["is_fact_check"])),
            age=_age(said, post["posted_at"], page["published_at"]),
        )

    return list(dict.fromkeys(quote(row) for row in post["excerpts"] if row["text"]))


def is_told_as_news(post: str) -> bool:
    return bool(WHEN.search(post) or _AS_NEWS.search(post))


def _age(post: str, posted_at: datetime | None, published_at: datetime | None) -> Literal["fresh", "old"] | None:
    if not (posted_at and published_at and is_told_as_news(post)):
        return None
    return "fresh" if abs(posted_at - published_at) <= _FRESH else "old" if posted_at - published_at > _OLD else None


def only_repeats(post: str, quote: str, title: str, is_fact_check: bool) -> bool:
    """Whether the quote may hold the post's claim without vouching for it."""
    is_rejected = (rejects(quote) or rejects(title)) and not rejects(post)
    is_passed_on = is_hearsay(quote) and not is_hearsay(post)
    # A fact-check sets out the claim in its own words, and its verdict may be nowhere near.
    return is_rejected or is_passed_on or is_question(quote) or (is_fact_check and is_copy(post, quote))
