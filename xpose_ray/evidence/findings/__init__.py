"""Sums a post's stances up as one finding, with a sentence that cites the deciding quote."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.stances import gives_stances
from xpose_ray.workspace.labels import MISLEADING, NOT_MISLEADING, UNSURE
from xpose_ray.workspace.schemas import INTEGER, NUMBER, TEXT, Table, texts

FINDINGS = SUPPORTED, REFUTED, CONFLICTING, NOT_ENOUGH = ("supported", "refuted", "conflicting", "not_enough")
VERDICTS = {SUPPORTED: NOT_MISLEADING, REFUTED: MISLEADING}

# A verdict that follows the finding does so also when a later build changes the finding.
_FOLLOWING = f"""
    SELECT given.* REPLACE (
        if(outdated, follows, verdict) AS verdict,
        if(outdated, if(follows = '{UNSURE}', finding, NULL), reason) AS reason)
    FROM given_verdicts AS given LEFT JOIN (SELECT post_id, finding FROM findings) USING (post_id),
    LATERAL (SELECT CASE finding {" ".join(f"WHEN '{key}' THEN '{value}'" for key, value in VERDICTS.items())}
        ELSE '{UNSURE}' END AS follows, model = 'finding' AND finding IS NOT NULL AND follows != verdict AS outdated)"""

STAGE = Declaration(
    title="Finding",
    tables={
        "findings": Table(
            "What the evidence shows of a post: its [finding](findings.md)",
            texts("post_id", "finding", "reason", "page_id")
            | dict.fromkeys(("supporting", "refuting"), INTEGER)
            | {"confidence": NUMBER, "photo": TEXT},
            {
                "finding": "`supported`, `refuted`, `conflicting` or `not_enough`",
                "page_id": "of the deciding quote",
                "supporting": "independent sources, as is `refuting`",
                "confidence": "null if no quote was weighed, or if a fact-check or the photo's age or origin decided",
                "photo": "what is known of [the post's photo](findings.md#the-photo)",
            },
            views={"verdicts": _FOLLOWING},
        )
    },
    is_in_build=gives_stances,
    columns={
        "finding": "SELECT post_id, finding FROM findings",
        "finding_reason": "SELECT post_id, reason FROM findings",
        "confidence": "SELECT post_id, confidence FROM findings",
        "photo": "SELECT post_id, photo FROM findings",
    },
)
