"""What people take away: one row for each post, and the reviewed posts as ClaimReview."""

from collections.abc import Sequence
from pathlib import Path

from xpose_ray.assessing.post_reports import reports_of
from xpose_ray.evidence.texts import Citations
from xpose_ray.reviewing.sheet import HEADINGS, sheet_cells
from xpose_ray.reviewing.wording import reason_in_words
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.labels import UNSURE
from xpose_ray.workspace.table_files import Link, table_suffix, write_rows
from xpose_ray.workspace.units import IMPORT_STAGE, Row

SOURCE_COLUMNS = ("source_1", "source_2", "source_3")
_OWN = (
    *("post_id", "text", "posted_at", "finding", "finding_reason", "verdict", "probability"),
    *("review", "note", "reviewed_at"),
)
RESULT_COLUMNS = (*_OWN, *SOURCE_COLUMNS, "is_outdated", "reviewer")

# Sources come in the order of their weight in the finding.
_RESULTS = f"""
    WITH cited AS (
        SELECT post_id, fact_check_url AS source, 0 AS place FROM fact_check_matches WHERE confident
        UNION ALL BY NAME
        SELECT post_id, coalesce(url, imported_from) AS source, page_id, published_at, min(place) AS place,
            arg_min(text, (place, text)) AS text FROM (
            SELECT post_id, page_id, NULL AS text, 1 AS place FROM findings
            UNION ALL SELECT post_id, page_id, text, 2 FROM stances WHERE stance != 'neutral'
            UNION ALL SELECT post_id, page_id, text, 3 FROM excerpts
        ) JOIN (SELECT page_id, url, imported_from, published_at FROM pages) USING (page_id) GROUP BY ALL)
    SELECT {", ".join(_OWN)}, post_id IN (SELECT post_id FROM outdated_posts) AS is_outdated, reviewer,
        reason, probabilities, coalesce(sources, []) AS sources FROM posts
    LEFT JOIN (SELECT post_id, finding, reason AS finding_reason FROM findings) USING (post_id)
    LEFT JOIN (
        SELECT post_id, verdict, reason, probabilities, if(reason = 'no_evidence', NULL, probability) AS probability
        FROM latest_verdicts
    ) USING (post_id)
    LEFT JOIN (SELECT post_id, verdict AS review, note, reviewed_at, reviewer FROM latest_reviews) USING (post_id)
    LEFT JOIN (
        SELECT post_id, list(cited ORDER BY place, source) AS sources FROM cited WHERE source IS NOT NULL GROUP BY ALL
    ) USING (post_id)
    ORDER BY commit_id, position"""
# A failure's detail can name this machine's folders, so it stays out of a sheet that is passed on.
_LOST_IMAGES = f"SELECT DISTINCT item_id, reason FROM failures WHERE stage = '{IMPORT_STAGE}' ORDER BY ALL"


def export_results(workspace: Workspace, file: str | Path, post_ids: Sequence[str] | None = None) -> int:
    """Writes these posts in this order, or all, and returns their number."""
    results = {row["post_id"]: row for row in workspace.query(_RESULTS).to_pylist()}
    rows = list(results.values()) if post_ids is None else [results[own] for own in post_ids if own in results]
    if table_suffix(file) == ".xlsx":
        write_rows(file, ["Post", "Posted (UTC)", *HEADINGS], _for_an_editor(workspace, rows), optional=HEADINGS)
    else:
        write_rows(file, RESULT_COLUMNS, [row | dict(zip(SOURCE_COLUMNS, _sources(row), strict=False)) for row in rows])
    return len(rows)


def _for_an_editor(workspace: Workspace, rows: Sequence[Row]) -> list[Row]:
    post_ids = [row["post_id"] for row in rows]
    reports, citations = reports_of(workspace, post_ids), Citations(workspace, post_ids)
    for image in workspace.query(_LOST_IMAGES, about={"item_id": post_ids}).to_pylist():
        reports[image["item_id"]]["problems"].insert(0, reason_in_words(image["reason"]))
    sheet = []
    for row in rows:
        quotes = [citations.added_to(source) for source in row["sources"] if source["text"]]
        own = {"Post": row["text"], "Posted (UTC)": row["posted_at"] and row["posted_at"].replace(tzinfo=None)}
        sheet.append(own | sheet_cells(row | reports[row["post_id"]] | {"excerpts": quotes}))
    return sheet


def _sources(row: Row) -> list[str]:
    return list(dict.fromkeys(source["source"] for source in row["sources"]))[: len(SOURCE_COLUMNS)]


def claim_reviews_of(workspace: Workspace) -> list[Row]:
    """Only a person's verdict is a review. Notes stay out, since they were not written to be published."""
    return [
        {
            "@context": "https://schema.org",
            "@type": "ClaimReview",
            "identifier": row["post_id"],
            "claimReviewed": row["text"],
            "datePublished": f"{row['reviewed_at']:%Y-%m-%d}",
            "reviewRating": {"@type": "Rating", "alternateName": row["review"]},
            "itemReviewed": {"@type": "Claim"}
            | ({"datePublished": f"{row['posted_at']:%Y-%m-%d}"} if row["posted_at"] else {}),
            "citation": [source for source in _sources(row) if isinstance(Link.of(source), Link)],
        }
        for row in workspace.query(_RESULTS).to_pylist()
        if row["review"] not in (None, UNSURE) and row["text"]
    ]
