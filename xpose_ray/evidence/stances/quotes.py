"""A group's quotes, each with what is known of its page that limits the stance it can take."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import regex

from xpose_ray.engine.stage import Group
from xpose_ray.evidence.excerpts import Tie
from xpose_ray.evidence.excerpts.citations import cited
from xpose_ray.evidence.excluded import ExcludedSources
from xpose_ray.evidence.snippets.stage import found_pages, tie_of
from xpose_ray.text.denials import is_hearsay, is_question, rejects
from xpose_ray.text.duplicates import is_copy
from xpose_ray.workspace.units import Row

_PAGES = """
    SELECT page_id, url, coalesce(url, imported_from) AS source, title, is_fact_check, published_at FROM known_pages"""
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


def quotes_of(group: Group, statements: dict[str, str], excluded: ExcludedSources) -> dict[str, list[Quote]]:
    """By post id, each quote and caption once, in the search's order."""
    columns, found = ["page_id", "text", "spans", "selector_stance"], found_pages(group)
    quoted, captioned = (group.rows(stage, "excerpts", columns) for stage in ("excerpts", "captions"))
    page_ids = {row["page_id"] for rows in (*quoted.values(), *captioned.values()) for row in rows}
    pages = {row["page_id"]: row for row in group.workspace.query(_PAGES, about={"page_id": page_ids}).to_pylist()}

    def quote(post: Row, row: Row) -> Quote:
        page, text, said = pages[row["page_id"]], row["text"], statements[post["post_id"]]
        is_repost = bool(excluded.filter.reason(page["url"])) and is_copy(said, text)
        return Quote(
            row["page_id"],
            text,
            cited(text, row["spans"] or ()),
            page["source"],
            tie_of(row["page_id"], found[post["post_id"]]),
            row["selector_stance"],
            may_support=not (is_repost or only_repeats(said, text, page["title"] or "", page["is_fact_check"])),
            age=_age(said, post["posted_at"], page["published_at"]),
        )

    return {
        post_id: list(dict.fromkeys(quote(post, row) for row in [*quoted[post_id], *captioned[post_id]] if row["text"]))
        for post_id, post in zip(group.about["post_id"], group.posts, strict=True)
    }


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
