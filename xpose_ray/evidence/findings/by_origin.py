"""What an image's Content Credentials add to its post's finding."""

from collections.abc import Sequence

from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.deciding import Finding
from xpose_ray.evidence.image_origin import GENERATED, INTACT, PARTLY_GENERATED, VERIFIED
from xpose_ray.evidence.image_origin.summary import HOW_MADE, quoted
from xpose_ray.workspace.units import Row

# Even a faint sign that the post is open about its picture is enough to abstain.
MIN_AS_REAL, MAX_DISCLOSURE = 0.5, 0.2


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
