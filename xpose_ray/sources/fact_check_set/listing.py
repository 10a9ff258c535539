"""Lists fact-checks from the Fact Check API into the workspace, going on from the last page that it stored."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

from xpose_ray.common.dates import read_time
from xpose_ray.common.event_loop import run_to_end
from xpose_ray.config import Config
from xpose_ray.engine.spending import Budget
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.calls.caller import Answer, Call, Caller
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, hit, read_hits
from xpose_ray.evidence.search.service import Query, Request, Send
from xpose_ray.evidence.search.services.factcheck import FactCheck, reviews_in
from xpose_ray.evidence.search.settings import Provider
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.tabular.cells import as_text
from xpose_ray.sources.tabular.json_rows import dig
from xpose_ray.workspace.units import Row

FACT_CHECKS_PER_PAGE = 100
_CONTINUES = "The fact-checks so far are kept, and the same command continues"


@dataclass(frozen=True)
class Listed(Hit):
    """As a hit, it has the key taken out of each of its texts."""

    claim: str | None = None
    claimant: str | None = None
    claimed_at: datetime | None = None
    publisher: str | None = None
    review_language: str | None = None


@dataclass(frozen=True)
class NextPage(Hit):
    """Ends each page but the last. A page can be empty and still have a next one."""

    token: str = ""


class ListingPage(FactCheck):
    """One page of the listing, as a search that the providers' caller can make."""

    publisher: str | None = None
    page_token: str | None = None

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        asked = {"query": query.text or None, "reviewPublisherSiteFilter": self.publisher}
        paging = {"pageSize": FACT_CHECKS_PER_PAGE, "pageToken": self.page_token}
        params = {"key": key, "languageCode": self.language, **asked, **paging}
        reply = await send(Request("/v1alpha1/claims:search", params))
        page = [] if reply.keys() <= {"nextPageToken"} else read_hits(reviews_in(reply), _fact_check)
        token = as_text(reply.get("nextPageToken"))
        return [*page, NextPage("", None, None, token=token)] if token else page


def _fact_check(review: Entry) -> Listed:
    def text(path: str) -> str | None:
        return as_text(dig(review, path)) or None

    found = hit(review.get("url"), review.get("title"), date=review.get("reviewDate"), rating=text("textualRating"))
    return Listed(
        **vars(found),
        claim=text("text"),
        claimant=text("claimant"),
        claimed_at=read_time(review.get("claimDate")),
        publisher=text("publisher.site"),
        review_language=text("languageCode"),
    )


def list_fact_checks(importer: Importer, config: Config) -> None:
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
            token = next((each.token for each in page if isinstance(each, NextPage)), None)
            listing = {**asked, "pages": listing["pages"] + 1, "next_page_token": token, "listed_at": datetime.now(UTC)}
            # The fact-checks go first, so a kill between the two repeats a page and never skips one.
            if rows := {(each.url, each.claim): _row(each) for each in page if isinstance(each, Listed)}:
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
    service = ListingPage(**account, publisher=listing["publisher"], page_token=listing.get("next_page_token"))
    call = Call(Provider("factcheck", service, "text"), listing["query"] or "")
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


def _row(listed: Listed) -> Row:
    renamed = {"fact_check_url": listed.url, "rating": listed.fact_check_rating, "reviewed_at": listed.published_at}
    same = ("claim", "title", "publisher", "claimant", "claimed_at", "review_language")
    return renamed | {name: getattr(listed, name) for name in same}
