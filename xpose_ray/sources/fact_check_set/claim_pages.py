"""One page of the Fact Check API's claims, as a search that the providers' caller can make."""

from dataclasses import dataclass
from datetime import datetime

from xpose_ray.common.dates import read_time
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, entries, hit, unknown_reply
from xpose_ray.evidence.search.service import Query, Request, Send
from xpose_ray.evidence.search.services.factcheck import FactCheck
from xpose_ray.sources.tabular.cells import as_text

CLAIMS_PER_PAGE = 100


@dataclass(frozen=True)
class ClaimReview(Hit):
    """As a hit, it has the key taken out of each of its texts."""

    claim: str | None = None
    claimant: str | None = None
    claimed_at: datetime | None = None
    publisher: str | None = None
    language: str | None = None


@dataclass(frozen=True)
class NextPage(Hit):
    """Ends each page but the last. A page can be empty and still have a next one."""

    token: str = ""


class ClaimPage(FactCheck):
    publisher: str | None = None
    page_token: str | None = None

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        asked = {"query": query.text or None, "reviewPublisherSiteFilter": self.publisher}
        paging = {"pageSize": CLAIMS_PER_PAGE, "pageToken": self.page_token}
        params = {"key": key, "languageCode": self.language, **asked, **paging}
        reply = await send(Request("/v1alpha1/claims:search", params))
        claims = [] if reply.keys() <= {"nextPageToken"} else entries(reply, "claims")
        reviews = [_review(claim, review) for claim in claims for review in claim.get("claimReview") or ()]
        page: list[Hit] = [review for review in reviews if review.url]
        if claims and not page:
            raise unknown_reply(claims[0])
        token = as_text(reply.get("nextPageToken"))
        return [*page, NextPage("", None, None, token=token)] if token else page


def _review(claim: Entry, review: Entry) -> ClaimReview:
    rating = as_text(review.get("textualRating")) or None
    return ClaimReview(
        **vars(hit(review.get("url"), review.get("title"), date=review.get("reviewDate"), rating=rating)),
        claim=as_text(claim.get("text")) or None,
        claimant=as_text(claim.get("claimant")) or None,
        claimed_at=read_time(claim.get("claimDate")),
        publisher=as_text((review.get("publisher") or {}).get("site")) or None,
        language=as_text(review.get("languageCode")) or None,
    )
