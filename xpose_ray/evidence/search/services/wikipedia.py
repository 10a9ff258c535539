"""Wikipedia's own search."""

from typing import Annotated, ClassVar
from urllib.parse import quote

from pydantic import Field, PositiveFloat, PositiveInt

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, entries, hit, message_of, read_hits, without_markup
from xpose_ray.evidence.search.service import CallError, Fault, Price, Query, Request, Send, Service
from xpose_ray.settings import BaseUrl

ANONYMOUS_PACE = 10
BUSY_CODES = ("maxlag", "ratelimited", "cirrussearch-too-busy-error")
SEARCH: dict[str, str | int] = {
    "action": "query",
    "list": "search",
    "srlimit": 10,
    # By default an article must have every word, and none has all of a post's. This asks for half of them.
    "srqdprofile": "perfield_builder_relaxed",
    "format": "json",
    "formatversion": 2,
    "maxlag": 5,
}


class Wikipedia(Service):
    max_query_chars = 300
    api_key_env: ClassVar[None] = None  # type: ignore[misc]

    base_url: BaseUrl = "https://{language}.wikipedia.org"
    language: Annotated[str, Field(pattern=r"^[a-z-]+$")] = "en"
    text_usd: Price = 0
    concurrency: PositiveInt = 1
    calls_per_minute: PositiveFloat | None = 180
    contact: Annotated[str, Field(pattern=r"^[ -~]+$")] | None = None
    """An e-mail address or URL for the user agent. Without one, Wikimedia allows only 10 calls a minute."""

    @property
    def pace_per_minute(self) -> float | None:
        is_limited = self.address.endswith(".wikipedia.org") and not self.contact
        return min(self.calls_per_minute or ANONYMOUS_PACE, ANONYMOUS_PACE) if is_limited else self.calls_per_minute

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        headers = {"User-Agent": f"xpose-ray ({self.contact})"} if self.contact else {}
        reply = await send(Request("/w/api.php", {**SEARCH, "srsearch": query.text}, headers))
        if "error" in reply:
            code = reply["error"]["code"]
            passing = code.startswith(("internal_api_error", "cirrussearch-backend"))
            fault = Fault.BUSY if code in BUSY_CODES else Fault.UNAVAILABLE if passing else Fault.REJECTED
            raise CallError(fault, f"{code}: {message_of(reply)}")
        return read_hits(entries(reply["query"], "search"), self._article)

    def _article(self, entry: Entry) -> Hit:
        # Its timestamp is the last edit, which is no date of publication.
        url = f"{self.address}/wiki/{quote(entry['title'].replace(' ', '_'), safe='/:,()')}"
        return hit(url, entry["title"], without_markup(entry.get("snippet")))
