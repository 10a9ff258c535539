"""What the verified appearances of a post's photo add to its finding."""

from collections.abc import Sequence
from datetime import timedelta

from xpose_ray.evidence.findings import CONFLICTING, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.deciding import Finding, name_of
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.evidence.stances.quotes import is_told_as_news
from xpose_ray.workspace.units import Row

# A page of the post's own days may have had the photo from the same source.
EARLIER, WELL_BEFORE = timedelta(days=2), timedelta(days=30)


def with_photo(finding: Finding, post: Row, said: str, appearances: Sequence[Row], quotes: Sequence[Row]) -> Finding:
    """`appearances` are the pages that are verified to have the post's photo."""
    if not post["images"]:
        return finding
    stances = {quote["stance"] for quote in quotes if quote["photo"] == "same"}
    photo = "other_context" if REFUTES in stances else "confirmed" if SUPPORTS in stances else None
    first = min(filter(lambda page: page["published_at"], appearances), key=lambda p: p["published_at"], default=None)
    age = post["posted_at"] - first["published_at"] if first and post["posted_at"] else None
    if not first or (age is not None and age <= EARLIER) or (age is None and photo == "confirmed"):
        return finding._replace(photo=photo or "unconfirmed")
    title = f", in “{first['title']}”." if first["title"] else "."
    history = f"was on {name_of(first)} on {first['published_at']:%Y-%m-%d}{title}"
    # News is often told with a file photo. That refutes nothing, unless the post says that this is what it shows.
    is_passed_off = any(
        each["is_of_photo"] and each["is_denied"] is False and is_told_as_news(each["statement"])
        for quote in quotes
        for each in quote["readings"]
    )
    if age and age > WELL_BEFORE and is_passed_off and str(first["published_at"].year) not in said:
        reason = f"The post presents its photo as new, but the photo {history}"
        if finding.finding in (SUPPORTED, REFUTED):
            reason = f"{reason} {finding.reason}"
        outcome = CONFLICTING if finding.finding == SUPPORTED else REFUTED
        return Finding(outcome, reason, first["page_id"], finding.supporting, finding.refuting, photo="other_context")
    return finding._replace(reason=f"The photo {history} {finding.reason}", photo=photo or "seen_earlier")
