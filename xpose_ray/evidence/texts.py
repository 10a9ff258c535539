"""Posts joined to their excerpts and sources, and quotes as they are cited away from their page."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal

import pyarrow as pa
import regex

from xpose_ray.engine.stage import Archive
from xpose_ray.evidence.pages import page_texts, texts_in
from xpose_ray.settings import Section
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.schemas import TEXT, TEXTS, TIME
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import Workspace

MAX_ARTICLE_CHARS = 40_000


class EvidenceForm(Section):
    """The part of the `data` settings that stages read."""

    evidence: Literal["excerpts", "articles", "summaries"] = "excerpts"
    """What is embedded for each page that has an excerpt."""


_WITH_TEXT = "FROM excerpts WHERE text IS NOT NULL"
# For each form that evidence can take, the texts that stand for it.
EVIDENCE_TEXTS = {
    "excerpts": f"SELECT post_id, page_id, route, kind, text {_WITH_TEXT} AND kind != 'summary'",
    "summaries": f"SELECT post_id, page_id, route, kind, text {_WITH_TEXT} AND kind = 'summary'",
    "articles": f"""
        SELECT post_id, page_id, route, found.kind, left(pages.text, {MAX_ARTICLE_CHARS}) AS text
        FROM (SELECT post_id, page_id, route, max(kind) AS kind {_WITH_TEXT} AND kind != 'summary' GROUP BY ALL)
        AS found JOIN pages USING (page_id)""",
}

# Each excerpt once, beside its post and its source: what a person needs in order to check it.
EVIDENCE = """
    SELECT post_id, posts.text AS post_text, excerpts.text, excerpts.kind, list(route ORDER BY route DESC) AS routes,
        title, coalesce(url, pages.imported_from) AS source, published_at, page_id
    FROM excerpts JOIN posts USING (post_id) LEFT JOIN pages USING (page_id) WHERE excerpts.text IS NOT NULL
    GROUP BY ALL ORDER BY post_id, published_at NULLS LAST, page_id, excerpts.kind DESC, excerpts.text"""
EVIDENCE_SCHEMA = pa.schema(
    dict.fromkeys(("post_id", "post_text", "text", "kind"), TEXT)
    | {"routes": TEXTS, "title": TEXT, "source": TEXT, "published_at": TIME, "page_id": TEXT}
)

# Each image that a post's text found, once, with what is known of its page.
FOUND_IMAGES = """
    SELECT DISTINCT ON (post_id, image) post_id, rank, image, image_url, final_image_url, found.title, modified_at,
        coalesce(pages.url, found.url, imported_from) AS source,
        coalesce(pages.published_at, found.published_at) AS published_at,
        found.is_fact_check OR pages.is_fact_check IS true AS is_fact_check
    FROM visual_evidence AS found LEFT JOIN (SELECT url, min(page_id) AS fetched FROM fetches GROUP BY url) USING (url)
    LEFT JOIN pages ON pages.page_id = coalesce(found.page_id, fetched) ORDER BY post_id, image, rank"""

OMISSION = " … "
_ENDS_IN_PUNCTUATION = regex.compile(r"\p{P}\Z")
SUMMARY_LABEL = "[A model's summary, not a quote] "
_NOT_AS_ON_THE_PAGE = """
    SELECT DISTINCT page_id, kind, text, spans FROM excerpts SEMI JOIN citing USING (post_id)
    WHERE len(spans) > 1 OR kind = 'summary'"""


def quoted_articles(archive: Archive, posts: Sequence[Row]) -> dict[str, str]:
    """By page id, what the form `articles` has of each page that gave one of these posts an excerpt."""
    pages = {
        row["page_id"]: texts_in(post).get(row["page_id"]) for post in posts for row in excerpts_of(post, "articles")
    }
    return {
        page_id: text[:MAX_ARTICLE_CHARS]
        for page_id, text in zip(pages, page_texts(archive, pages.items()), strict=True)
    }


def excerpts_of(post: Row, form: str) -> list[Row]:
    """Those of its column that stand behind a form of evidence."""
    return [
        row
        for row in post["excerpts"]
        if row["text"] is not None and (row["kind"] == "summary") == (form == "summaries")
    ]


def posts_with_evidence(workspace: Workspace) -> list[Row]:
    columns = ["post_id", "text", "posted_at", "label"]
    posts = {post["post_id"]: {**post, "excerpts": []} for post in workspace.current("posts", columns).to_pylist()}
    citations = Citations(workspace, posts)
    for excerpt in workspace.query(f"SELECT * EXCLUDE (post_text) FROM ({EVIDENCE})").to_pylist():
        if post := posts.get(excerpt.pop("post_id")):
            post["excerpts"].append(citations.added_to(excerpt))
    return list(posts.values())


class Citations:
    """Away from its page, nothing else shows what a quote leaves out."""

    def __init__(self, workspace: Workspace, post_ids: Collection[str]) -> None:
        quotes = workspace.query(_NOT_AS_ON_THE_PAGE, citing=string_table(post_id=list(post_ids))).to_pylist()
        self._cited = {
            (quote["page_id"], quote["text"]): (
                SUMMARY_LABEL + quote["text"] if quote["kind"] == "summary" else cited(quote["text"], quote["spans"])
            )
            for quote in quotes
        }

    def added_to(self, excerpt: Row) -> Row:
        return excerpt | {"cited": self._cited.get((excerpt["page_id"], excerpt["text"]), excerpt["text"])}


def cited(quote: str, spans: Sequence[Row]) -> str:
    """Marks where the page does not read on: before a sentence from further down, and after a heading."""
    parts, start = [], 0
    for span, following in pairwise(spans):
        end = start + span["end"] - span["start"]
        reads_on = following["start"] - span["end"] in (0, 1) and _ENDS_IN_PUNCTUATION.search(quote[start:end])
        parts += [quote[start:end], " " if reads_on else OMISSION]
        start = end + 1
    return "".join([*parts, quote[start:]])
