"""Google Fact Check Tools: published fact-checks of a claim or an image."""

from collections.abc import Iterable

from pydantic import PositiveFloat

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, entries, hit, read_hits
from xpose_ray.evidence.search.service import GoogleApi, Price, Query, Request, Send
from xpose_ray.settings import BaseUrl, KeyVariable
from xpose_ray.web.fact_checks import site_of
from xpose_ray.workspace.units import Row

_RATED = "Rated {}: "


class FactCheck(GoogleApi):
    kinds = ("text", "reverse")

    base_url: BaseUrl = "https://factchecktools.googleapis.com"
    api_key_env: KeyVariable = "GOOGLE_FACTCHECK_API_KEY"
    text_usd: Price = 0
    reverse_usd: Price = 0
    calls_per_minute: PositiveFloat | None = 240

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        by_text = query.kind == "text"
        params = {"key": key, "query": query.text, "imageUri": query.image_url, "languageCode": self.language}
        reply = await send(Request(f"/v1alpha1/claims:{'search' if by_text else 'imageSearch'}", params))
        if reply.keys() <= {"nextPageToken"}:
            return []
        return read_hits(reviews_in(reply), _review)


def reviews_in(reply: Entry) -> list[Entry]:
    """Each review in a reply of either search, with the fields of its claim. Raises CallError for another shape."""
    claims = [each.get("claim", each) for each in entries(reply, "claims", "results")]
    return [
        claim | review
        for claim in entries({"claims": claims}, "claims")
        for review in entries({"reviews": claim.get("claimReview") or [{}]}, "reviews")
    ]


def as_claim_review(review: Entry) -> Entry:
    """Under schema.org's names, from which the API takes it."""
    return {
        "url": review.get("url"),
        "claimReviewed": review.get("text"),
        "name": review.get("title"),
        "publisher": review.get("publisher"),
        "datePublished": review.get("reviewDate"),
        "reviewRating": {"alternateName": review.get("textualRating")},
        "itemReviewed": {"author": {"name": review.get("claimant")}, "datePublished": review.get("claimDate")},
    }


def _review(review: Entry) -> Hit:
    rating = str(review.get("textualRating") or "unrated")
    # In one sentence, so that no excerpt can quote a false claim without its rating.
    snippet = _RATED.format(rating) + str(review["text"]) if review.get("text") else None
    return hit(review.get("url"), review.get("title"), snippet, date=review.get("reviewDate"), rating=rating)


def fact_checks_among(hits: Iterable[Hit]) -> list[Row]:
    return [
        {
            "fact_check_url": each.url,
            "claim": each.snippet.removeprefix(_RATED.format(each.fact_check_rating)),
            "rating": each.fact_check_rating,
            "title": each.title,
            "publisher": site_of(each.url),
            "reviewed_at": each.published_at,
        }
        for each in hits
        if each.fact_check_rating and each.url and each.snippet
    ]
