"""What it means for a finding that the post's photo is old."""

from collections.abc import Sequence
from datetime import timedelta

import regex

from xpose_ray.evidence.findings import CONFLICTING, NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.deciding import Finding, name_of
from xpose_ray.evidence.stances.quotes import is_told_as_news
from xpose_ray.text.denials import rejects
from xpose_ray.workspace.units import Row

WELL_BEFORE = timedelta(days=30)

_POINTS_AT_IT = regex.compile(
    r"\b(?:(?:this|these|the|new|fresh|live|latest) (?:photo(?:graph)?|picture|pic|image)s?\b|pictured|seen here"
    r"|(?:photo(?:graph)?|picture|pic|image)s? (?:of|from|shows?|taken|was|were)|(?:this|here) is the (?:scene|view)"
    r"|est[ae]s? (?:fotos?|im[aá]ge[nm]\w*)|cette (?:photo|image)|dieses (?:foto|bild)|fotos? de|هذه الصور\w?)\b"
    r"|这张(?:照片|图)|這張(?:照片|圖)|现场(?:照片|图|画面)|現場(?:照片|圖|畫面)",
    regex.IGNORECASE,
)
_OWNS_TO_ITS_AGE = regex.compile(
    r"\b(?:file|archive|stock|library|old|illustrative|representative) (?:photo|image|picture|footage)"
    r"|\b(?:years?|months?|decades?) ago\b|\b(?:throwback|anniversary|on this day|de archivo|d['’]archives?)\b"
    r"|\b(?:archivbild|symbolbild)\b|资料图|資料照",
    regex.IGNORECASE,
)


def with_photo_history(finding: Finding, post: Row, said: str, appearances: Sequence[Row]) -> Finding:
    """`appearances` are the pages that are verified to have the post's photo."""
    dated = [page for page in appearances if page["published_at"] and post["posted_at"]]
    first = min(dated, key=lambda page: page["published_at"], default=None)
    if not first or post["posted_at"] - first["published_at"] <= WELL_BEFORE:
        return finding
    if not is_told_as_news(said) or _OWNS_TO_ITS_AGE.search(said) or rejects(said):
        return finding
    title = f": “{first['title']}”" if first["title"] else "."
    history = f"was already on {name_of(first)} on {first['published_at']:%Y-%m-%d}{title}"
    # News is often told with a file photo. That refutes nothing, unless the post says that this is what it shows.
    is_passed_off = _POINTS_AT_IT.search(said) and str(first["published_at"].year) not in said
    if is_passed_off and finding.finding == NOT_ENOUGH:
        reason = f"The post presents its photo as new, but the photo {history}"
        return finding._replace(finding=REFUTED, reason=reason, page_id=first["page_id"])
    if is_passed_off and finding.finding == SUPPORTED:
        finding = finding._replace(finding=CONFLICTING)
    return finding._replace(reason=f"{finding.reason} The photo is not new, and {history}")
