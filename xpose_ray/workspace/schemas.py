"""What a table is, and the tables that belong to no one stage.

A later release may add tables and nullable columns, and nothing else.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

TEXT = pa.string()
TEXTS = pa.list_(TEXT)
TIME = pa.timestamp("us", tz="UTC")
INTEGER = pa.int32()
NUMBER = pa.float64()
FLAG = pa.bool_()

# A row counts once an outcome with the same key and commit_id exists; position orders a commit's rows.
PROVENANCE = {"key": TEXT, "recipe": TEXT, "run_id": TEXT, "commit_id": TEXT, "position": INTEGER}
BOOKKEEPING_TABLES = ("outcomes", "plans", "timings")


@dataclass(frozen=True)
class Table:
    row: str
    """What one row is, for the manual."""
    columns: Mapping[str, pa.DataType]
    notes: Mapping[str, str] = field(default_factory=dict)
    """On the columns that need one in the manual."""
    views: Mapping[str, str] = field(default_factory=dict)
    """SQL for its current rows, if those are not simply the rows of the units that posts need now."""
    has_provenance: bool = True
    found_by: tuple[str, ...] = ()
    """The columns by which its rows are looked up, beside `key` and `post_id`."""
    is_about_posts: bool = True
    """If not, a query about some posts or other ids sees all of its rows."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({**self.columns, **(PROVENANCE if self.has_provenance else {})})

    @cached_property
    def id_columns(self) -> pa.Schema:
        return pa.schema(field for field in self.schema if field.name in ("key", "post_id", *self.found_by))


def texts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, TEXT)


_IMAGES = {"images": TEXTS, "image_sources": TEXTS, "image_hashes": TEXTS}
FOUND_COLUMNS = (
    texts("post_id", "route", "query") | {"rank": INTEGER} | texts("url", "title", "snippet", "image_url", "image")
)
_ONLY_ID = "null if only the id is known"
_SPANS = pa.list_(pa.struct({"start": INTEGER, "end": INTEGER}))
_READ_EXCERPTS = pa.list_(pa.struct(texts("page_id", "route", "text") | {"influence": NUMBER}))

CORE_TABLES = {
    "posts": Table(
        "A sample",
        texts("post_id", "source_id", "text")
        | {**_IMAGES, "posted_at": TIME, **texts("language", "label", "split"), "helpfulness": NUMBER}
        | {"group_id": TEXT, "evidence_imported": FLAG, **texts("extra", "imported_from", "content_id", "link")},
        {
            "link": "the page that it was read from",
            "source_id": "the platform's id",
            "text": _ONLY_ID,
            "images": "blobs",
            "image_hashes": "perceptual",
        }
        | {"helpfulness": "0 to 100", "extra": "your other columns, as JSON"},
        found_by=("content_id", "image_sources"),
    ),
    "replies": Table(
        "A reply or repost in a post's [tree](importing.md#replies)",
        texts("post_id", "reply_id", "parent_id", "missing_parent_id")
        | {"depth": INTEGER, **texts("user_id", "text"), "posted_at": TIME, **texts("extra", "imported_from")},
        {"text": _ONLY_ID, "extra": "JSON"},
    ),
    "pages": Table(
        "An article or a snippet",
        texts("page_id", "url", "kind", "title", "text")
        | {**_IMAGES, "published_at": TIME, "modified_at": TIME, "date_source": TEXT}
        | {"is_fact_check": FLAG, "imported_from": TEXT, "captured_at": TIME, "saved_at": TIME},
        {"page_id": "a digest of final URL, title and text", "kind": "`full` or `snippet`"}
        | {"image_sources": "as the HTML names them", "date_source": "see [dates](providers.md#dates)"}
        | {"imported_from": "set for the library's pages", "captured_at": "by the web archive that it came in"}
        | {"saved_at": "when its file was last written"},
        found_by=("page_id", "url", "recipe"),
    ),
    "excerpts": Table(
        "Evidence for a post from a page, once for each route",
        texts("post_id", "page_id", "route", "kind", "text") | {"spans": _SPANS, "selector_stance": TEXT},
        {
            "selector_stance": "what the VLM that chose it said; `stances` has the stance that counts",
            "kind": "`quote`, [`caption`](building.md#captions), `summary` or `imported`",
            "spans": "half-open, in code points; a quote's `text` is these parts of its page, joined by one space",
        },
    ),
    "verdicts": Table(
        "A model's or a judge's [answer](checking.md#the-verdict-column) for a post",
        texts("post_id", "content_id")
        | {"probabilities": pa.list_(pa.struct({"label": TEXT, "probability": NUMBER})), "probability": NUMBER}
        | {"calibrated": FLAG, **texts("verdict", "reason", "model"), "excerpts": _READ_EXCERPTS},
        {"probability": "of being misleading"},
    ),
    "reviews": Table(
        "A person's decision in [the review page](review.md)",
        texts("post_id", "content_id", "verdict", "note")
        | {"reviewed_at": TIME}
        | texts("model", "model_verdict", "reviewer"),
        {"model_verdict": "the one that was shown", "reviewer": "the name that the reviewer gave"},
    ),
    "outdated_posts": Table(
        "A post that a [change to the library](library.md#findings-follow-the-library) bears on",
        texts("post_id", "needs"),
        {"needs": "`evidence`, or only a model's `verdict`"},
    ),
    "failures": Table(
        "Something that went wrong",
        texts("stage", "item_id", "reason", "detail") | {"retryable": FLAG},
        found_by=("item_id", "recipe"),
    ),
    "recorded_hits": Table(
        "A search result that an import brought, for the `recorded` provider",
        FOUND_COLUMNS | {"page_id": TEXT},
        {"page_id": "set for a page that was imported with a `post_id`"},
        found_by=("page_id",),
    ),
    "saved_pages": Table(
        "A page's HTML that an import brought", texts("url", "html"), {"html": "a blob"}, found_by=("url",)
    ),
    "spending": Table(
        "Paid calls [reserved or given back](providers.md#the-cap-and-the-dry-run)",
        {"provider": TEXT, "calls": pa.int64(), "micro_usd": pa.int64(), "spent_at": TIME},
        {"micro_usd": "millionths of a dollar"},
        is_about_posts=False,
    ),
    "x_posts": Table(
        "The [X API's](datasets.md#community-notes) answer for a post",
        texts("post_id", "status", "text", "language") | {"posted_at": TIME, "photo_urls": TEXTS, "looked_up_at": TIME},
    ),
    "fact_checks": Table(
        "A [published fact-check's](library.md#fact-checks) rating of one claim",
        texts("fact_check_url", "claim", "rating", "title", "publisher", "claimant")
        | {"claimed_at": TIME, "reviewed_at": TIME, **texts("review_language", "summary")},
        is_about_posts=False,
    ),
    "fact_check_listings": Table(
        "How far a listing of fact-checks has got",
        texts("publisher", "query", "language") | {"pages": INTEGER, "next_page_token": TEXT, "listed_at": TIME},
        {"next_page_token": "null at the end"},
        is_about_posts=False,
    ),
    "timings": Table(
        "A stage of one run, and [where its seconds went](building.md#where-the-time-goes)",
        {"stage": TEXT, "units": pa.int64(), "workers": INTEGER}
        | dict.fromkeys(("planning_s", "starting_s", "busy_s", "saving_s", "waiting_s"), NUMBER),
        is_about_posts=False,
    ),
    "outcomes": Table(
        "How a unit of work ended",
        texts("stage", "item_id", "status", "reason") | {"retryable": FLAG, "fingerprint": TEXT},
    ),
    "plans": Table(
        "The units of a stage that a post needs",
        texts("post_id", "content_id", "stage", "basis") | {"units": TEXTS, "commit_id": TEXT},
        {"basis": "a digest of the settings that it was planned under"},
        has_provenance=False,
    ),
}
