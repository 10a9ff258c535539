"""What people take away: one row for each post, and the reviewed posts as ClaimReview."""

from xpose_ray.workspace import Workspace
from xpose_ray.workspace.labels import UNSURE
from xpose_ray.workspace.table_files import Link
from xpose_ray.workspace.units import Row

SOURCES = 3
_OWN = (
    *("post_id", "text", "posted_at", "finding", "finding_reason", "verdict", "probability"),
    *("review", "note", "reviewed_at"),
)
RESULT_COLUMNS = (*_OWN, *(f"source_{number}" for number in range(1, SOURCES + 1)), "is_outdated")

# Sources come in the order of their weight in the finding.
_RESULTS = f"""
    WITH cited AS (
        SELECT post_id, fact_check_url AS source, 0 AS place FROM fact_check_matches WHERE confident
        UNION ALL
        SELECT post_id, coalesce(url, imported_from), min(place) FROM (
            SELECT post_id, page_id, 1 AS place FROM findings
            UNION ALL SELECT post_id, page_id, 2 FROM stances WHERE stance != 'neutral'
            UNION ALL SELECT post_id, page_id, 3 FROM excerpts
        ) JOIN (SELECT page_id, url, imported_from FROM pages) USING (page_id) GROUP BY ALL)
    SELECT {", ".join(_OWN)}, sources, post_id IN (SELECT post_id FROM outdated_posts) AS is_outdated FROM posts
    LEFT JOIN (SELECT post_id, finding, reason AS finding_reason FROM findings) USING (post_id)
    LEFT JOIN (
        SELECT post_id, verdict, if(reason = 'no_evidence', NULL, probability) AS probability FROM latest_verdicts
    ) USING (post_id)
    LEFT JOIN (SELECT post_id, verdict AS review, note, reviewed_at FROM latest_reviews) USING (post_id)
    LEFT JOIN (
        SELECT post_id, list(source ORDER BY place, source) AS sources FROM cited WHERE source IS NOT NULL GROUP BY ALL
    ) USING (post_id)
    ORDER BY commit_id, position"""


def results_of(workspace: Workspace) -> list[Row]:
    rows = []
    for row in workspace.query(_RESULTS).to_pylist():
        sources = [*dict.fromkeys(row.pop("sources") or ()), *[None] * SOURCES]
        row |= {f"source_{n}": Link.of(source) for n, source in enumerate(sources[:SOURCES], 1)}
        rows.append({name: row[name] for name in RESULT_COLUMNS})
    return rows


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
            "citation": [source for source in row.values() if isinstance(source, Link)],
        }
        for row in results_of(workspace)
        if row["review"] not in (None, UNSURE) and row["text"]
    ]
