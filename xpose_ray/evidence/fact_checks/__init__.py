"""Finds the published fact-checks that are about a post's claim."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.workspace.schemas import FLAG, INTEGER, NUMBER, TIME, Table, texts

STAGE = Declaration(
    title="Matching fact-checks",
    tables={
        "fact_check_matches": Table(
            "A [published fact-check](library.md#fact-checks) that may be about a post",
            texts("post_id", "fact_check_url")
            | {"rank": INTEGER, "score": NUMBER, "confident": FLAG, "is_denied": FLAG}
            | {**texts("claim", "rating", "title", "publisher"), "reviewed_at": TIME},
            {"rank": "from 1 to 5", "is_denied": "whether the post itself denies the rated claim"},
        )
    },
)
