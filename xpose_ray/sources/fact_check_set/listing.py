"""Lists claims from the Fact Check API into the workspace, going on from the last page that it stored."""

from datetime import UTC, datetime
from itertools import product

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.config import Config
from xpose_ray.engine.spending import Budget
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.calls.caller import Answer, Call, Caller
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.settings import Provider
from xpose_ray.sources.fact_check_set.claim_pages import ClaimPage, ClaimReview, NextPage
from xpose_ray.sources.importer import Importer
from xpose_ray.workspace.units import Row

SERVICE = "factcheck"
_CONTINUES = "The claims so far are kept, and the same command continues"


def list_claims(importer: Importer, config: Config) -> None:
    settings, workspace = config.imports.fact_check_set, importer.workspace
    if not settings.publishers and not settings.queries:
        return
    limiter = RateLimiter(Budget(workspace, importer.run_id, config.spending), config.search.services())
    caller = Caller(config.search, limiter, workspace.read_blob)
    stored = [] if settings.list_again else workspace.current("fact_check_listings").to_pylist()
    sites: list[str | None] = list(dict.fromkeys(map(_site, settings.publishers))) or [None]
    queries: list[str | None] = list(dict.fromkeys(settings.queries)) or [None]
    for publisher, query in product(sites, queries):
        asked = {"publisher": publisher, "query": query, "language": config.search.factcheck.language}
        listing: Row = next((row for row in stored if asked.items() <= row.items()), {**asked, "pages": 0})
        while _has_more(listing) and listing["pages"] < settings.max_pages:
            page = _fetch_page(caller, listing, config)
            token = next((hit.token for hit in page if isinstance(hit, NextPage)), None)
            listing = {**asked, "pages": listing["pages"] + 1, "next_page_token": token, "listed_at": datetime.now(UTC)}
            # The claims go first, so a kill between the two repeats a page and never skips one.
            if rows := {(hit.url, hit.claim): _row(hit) for hit in page if isinstance(hit, ClaimReview)}:
                workspace.append(importer.run_id, "fact_checks", list(rows.values()))
            workspace.append(importer.run_id, "fact_check_listings", [listing])
        if _has_more(listing):
            importer.report.notes.append(
                f"{_name(listing)} has more than {listing['pages']:,} pages. Raise imports.fact_check_set.max_pages "
                "for the rest."
            )


def _site(publisher: str) -> str:
    return publisher.lower().split("://")[-1].removeprefix("www.").rstrip("/")


def _has_more(listing: Row) -> bool:
    return not listing["pages"] or listing["next_page_token"] is not None


def _name(listing: Row) -> str:
    return " at ".join(filter(None, [listing["query"] and repr(listing["query"]), listing["publisher"]]))


def _fetch_page(caller: Caller, listing: Row, config: Config) -> list[Hit]:
    account = config.search.factcheck.model_dump()
    service = ClaimPage(**account, publisher=listing["publisher"], page_token=listing.get("next_page_token"))
    call = Call(Provider(SERVICE, service, "text"), listing["query"] or "")
    answers: dict[str, Answer] = {}
    run_to_end(caller.call_all({"page": call}, answers.__setitem__))
    if (answer := answers.get("page")) is None:
        raise SetupError(f"Listing {_name(listing)} reached spending.cap_usd. {_CONTINUES} under a higher cap.")
    if isinstance(answer, ItemError):
        raise SetupError(
            f"The Fact Check API failed on page {listing['pages'] + 1} of {_name(listing)} ({answer}). {_CONTINUES}; "
            "--set imports.fact_check_set.list_again=true starts from the first page."
        )
    return answer


def _row(review: ClaimReview) -> Row:
    return {
        "fact_check_url": review.url,
        "claim": review.claim,
        "rating": review.fact_check_rating,
        "title": review.title,
        "publisher": review.publisher,
        "claimant": review.claimant,
        "claimed_at": review.claimed_at,
        "reviewed_at": review.published_at,
        "review_language": review.language,
    }
