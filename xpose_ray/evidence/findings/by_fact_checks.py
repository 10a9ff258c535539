"""How a published fact-check of the post's claim decides its finding."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from xpose_ray.evidence.findings import CONFLICTING, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.deciding import Finding
from xpose_ray.library.ratings import is_rated_true
from xpose_ray.workspace.units import Row

# What was a hoax once can come true later.
STALE = timedelta(days=365)


def with_fact_checks(finding: Finding, matches: Sequence[Row], posted_at: datetime | None = None) -> Finding:
    """`finding` is what the quotes alone come to, and `matches` are rows of `fact_check_matches`, best first."""
    usable = [
        match for match in matches if match["confident"] and not (match["is_denied"] or _is_revised(match, matches))
    ]
    true, false = (next((m for m in usable if is_rated_true(m["rating"]) is side), None) for side in (True, False))
    if true and false:
        return Finding(CONFLICTING, f"Fact-checkers disagree: {_cited(true)}, but {_cited(false)}.")
    if false and finding.finding == SUPPORTED and posted_at and posted_at - (false["reviewed_at"] or posted_at) > STALE:
        return finding._replace(
            finding=CONFLICTING, confidence=None, reason=f"{_cited(false)}, but that was long before. {finding.reason}"
        )
    if false:
        return Finding(
            REFUTED, f"Refuted by a fact-check: {_cited(false)}.", None, finding.supporting, finding.refuting
        )
    # A true rating vouches only for the claim that was rated, and not for whatever else the post says.
    if not true or not true["covers_post"]:
        return finding
    if finding.refuting:
        return finding._replace(
            finding=CONFLICTING, confidence=None, reason=f"{_cited(true)}, but a quote disagrees. {finding.reason}"
        )
    return Finding(SUPPORTED, f"Supported by a fact-check: {_cited(true)}.", None, finding.supporting, finding.refuting)


def _is_revised(match: Row, matches: Sequence[Row]) -> bool:
    """A fact-checker that changes a rating often rewords the claim too."""
    own = (other for other in matches if other["fact_check_url"] == match["fact_check_url"] and other["reviewed_at"])
    return bool(match["reviewed_at"]) and any(
        other["reviewed_at"].date() > match["reviewed_at"].date() for other in own
    )


def _cited(match: Row) -> str:
    when = f" on {match['reviewed_at']:%Y-%m-%d}" if match["reviewed_at"] else ""
    return f"{match['publisher'] or match['fact_check_url']} rated “{match['claim']}” as “{match['rating']}”{when}"
