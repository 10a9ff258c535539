"""What changes the finding of a post's quotes: fact-checks, its photo's history, and its Content Credentials."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.deciding import Finding, name_of
from xpose_ray.evidence.image_origin.credentials import INTACT, VERIFIED
from xpose_ray.evidence.image_origin.wording import GENERATED, HOW_MADE, PARTLY_GENERATED, quoted
from xpose_ray.evidence.stances import REFUTES, SUPPORTS
from xpose_ray.evidence.stances.quotes import is_told_as_news
from xpose_ray.library.ratings import is_rated_true
from xpose_ray.workspace.units import Row

# What was a hoax once can come true later.
STALE = timedelta(days=365)

# A page of the post's own days may have had the photo from the same source.
EARLIER, WELL_BEFORE = timedelta(days=2), timedelta(days=30)

# Even a faint sign that the post is open about its picture is enough to abstain.
MIN_AS_REAL, MAX_DISCLOSURE = 0.5, 0.2


def with_fact_checks(finding: Finding, matches: Sequence[Row], posted_at: datetime | None = None) -> Finding:
    """`finding` is what the quotes alone come to, and `matches` are rows of `fact_check_matches`, best first."""
    usable = [own for own in matches if own["confident"] and not (own["is_denied"] or _is_revised(own, matches))]
    true, false = (next((m for m in usable if is_rated_true(m["rating"]) is side), None) for side in (True, False))
    conflict, sources = finding._replace(finding=CONFLICTING, confidence=None), (finding.supporting, finding.refuting)
    if true and false:
        return Finding(CONFLICTING, f"Fact-checkers disagree: {_cited(true)}, but {_cited(false)}.")
    if false and finding.finding == SUPPORTED and posted_at and posted_at - (false["reviewed_at"] or posted_at) > STALE:
        return conflict._replace(reason=f"{_cited(false)}, but that was long before. {finding.reason}")
    if false:
        return Finding(REFUTED, f"Refuted by a fact-check: {_cited(false)}.", None, *sources)
    # A true rating vouches only for the claim that was rated, and not for whatever else the post says.
    if not true or not true["covers_post"]:
        return finding
    if finding.refuting:
        return conflict._replace(reason=f"{_cited(true)}, but a quote disagrees. {finding.reason}")
    return Finding(SUPPORTED, f"Supported by a fact-check: {_cited(true)}.", None, *sources)


def _is_revised(match: Row, matches: Sequence[Row]) -> bool:
    """A fact-checker that changes a rating often rewords the claim too."""
    days = [own["reviewed_at"] for own in matches if own["fact_check_url"] == match["fact_check_url"]]
    return bool(match["reviewed_at"]) and max(filter(None, days)).date() > match["reviewed_at"].date()


def _cited(match: Row) -> str:
    when = f" on {match['reviewed_at']:%Y-%m-%d}" if match["reviewed_at"] else ""
    return f"{match['publisher'] or match['fact_check_url']} rated “{match['claim']}” as “{match['rating']}”{when}"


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


def signed_as(source: str, origins: Sequence[Row]) -> Row | None:
    """Without a trust list an intact signature counts, since it ties the admission to these very pixels."""
    return next((row for row in origins if row["source"] == source and row["signature"] in (VERIFIED, INTACT)), None)


def with_origin(finding: Finding, origins: Sequence[Row], presentations: Sequence[Row]) -> Finding:
    """A camera's signature says nothing of the caption, and generative fill may have removed only a speck of dust."""
    if not (origin := signed_as(GENERATED, origins) or signed_as(PARTLY_GENERATED, origins)):
        return finding
    image = f"image {origin['number']}" if origin["number"] else "the image"
    signer = quoted(origin["signer"], "signer")
    checked = "verified" if origin["signature"] == VERIFIED else "not verified"
    signed = f"is signed as {HOW_MADE[origin['source']]}, in the name of {signer} ({checked})."
    is_passed_off = any(row["as_real"] >= MIN_AS_REAL and row["disclosure"] < MAX_DISCLOSURE for row in presentations)
    if not (is_passed_off and origin["source"] == GENERATED):
        return finding._replace(reason=f"{image.capitalize()} {signed} {finding.reason}")
    reason = f"The post presents {image} as real, but it {signed}"
    if finding.finding == NOT_ENOUGH:
        finding = finding._replace(page_id=None)
    else:
        reason = f"{reason} {finding.reason}"
    outcome = CONFLICTING if finding.finding in (SUPPORTED, CONFLICTING) else REFUTED
    return finding._replace(finding=outcome, reason=reason, confidence=None, photo="generated")
