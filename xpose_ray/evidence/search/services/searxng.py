"""A SearXNG instance of the user's own."""

from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, entries, hit, read_hits
from xpose_ray.evidence.search.service import CallError, Fault, Price, Query, Request, Send, Service
from xpose_ray.settings import BaseUrl


class SearXng(Service):
    kinds = ("text", "images")
    api_key_env: ClassVar[None] = None  # type: ignore[misc]

    base_url: BaseUrl = "http://127.0.0.1:8888"
    text_usd: Price = 0
    images_usd: Price = 0
    # The engines behind it ban an instance that asks too fast.
    concurrency: PositiveInt = 2
    calls_per_minute: PositiveFloat | None = 30

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        category = "images" if query.kind == "images" else "general"
        params = {"q": query.text, "format": "json", "categories": category, "language": self.language}
        try:
            reply = await send(Request("/search", params))
        except CallError as error:
            if error.status == 403:
                error.detail = "HTTP 403; add json to search.formats in the instance's settings.yml"
            raise
        found = entries(reply, "results")
        if not found and reply.get("unresponsive_engines"):
            raise CallError(Fault.UNAVAILABLE, f"no results, and engines are down: {reply['unresponsive_engines']}")
        return read_hits(found, _result)


def _result(entry: Entry) -> Hit:
    return hit(*map(entry.get, ("url", "title", "content", "img_src", "publishedDate")))
