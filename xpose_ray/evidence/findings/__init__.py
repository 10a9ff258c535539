"""Sums a post's stances up as one finding, with a sentence that cites the deciding quote."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.stances import gives_stances
from xpose_ray.workspace.schemas import INTEGER, Table, texts

FINDINGS = SUPPORTED, REFUTED, CONFLICTING, NOT_ENOUGH = ("supported", "refuted", "conflicting", "not_enough")

STAGE = Declaration(
    title="Finding",
    tables={
        "findings": Table(
            "What the evidence shows of a post: its [finding](findings.md)",
            texts("post_id", "finding", "reason", "page_id") | dict.fromkeys(("supporting", "refuting"), INTEGER),
            {
                "finding": "`supported`, `refuted`, `conflicting` or `not_enough`",
                "page_id": "of the deciding quote",
                "supporting": "independent sources, as is `refuting`",
            },
        )
    },
    is_in_build=gives_stances,
    columns={
        "finding": "SELECT post_id, finding FROM findings",
        "finding_reason": "SELECT post_id, reason FROM findings",
    },
)
