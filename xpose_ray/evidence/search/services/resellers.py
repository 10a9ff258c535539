"""The services that resell Google, Google Images and Google Lens. The X-POSE paper used ScrapingDog."""

import re

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, entries, hit, link, message_of, read_hits
from xpose_ray.evidence.search.service import CallError, Fault, Price, Query, Request, Send, Service
from xpose_ray.settings import BaseUrl, KeyVariable

# For each kind of search, the engine or the path to ask, and the list that holds the results.
SERPAPI_SEARCHES = {
    "text": ("google", "organic_results"),
    "images": ("google_images", "images_results"),
    "reverse": ("google_lens", "exact_matches"),
}
SERPER_SEARCHES = {"text": ("/search", "organic"), "images": ("/images", "images"), "reverse": ("/lens", "organic")}


class Reseller(Service):
    kinds = ("text", "images", "reverse")

    country: str | None = None
    """Where the search is made from, as a code such as `us`."""


def _google_hit(entry: Entry) -> Hit:
    """The resellers agree on every name but the image's."""
    images = (link(entry.get(name)) for name in ("original", "imageUrl", "image", "thumbnail", "thumbnailUrl"))
    image_url = next(filter(None, images), None)
    return hit(entry.get("link"), entry.get("title"), entry.get("snippet"), image_url, entry.get("date"))


class ScrapingDog(Reseller):
    # 410: it gave up on Google after a minute.
    own_faults = ((403, "key", Fault.BAD_KEY), (403, "", Fault.NO_CREDIT), (410, "", Fault.UNAVAILABLE))

    base_url: BaseUrl = "https://api.scrapingdog.com"
    api_key_env: KeyVariable = "SCRAPINGDOG_API_KEY"
    text_usd: Price = 0.001
    images_usd: Price = 0.002
    reverse_usd: Price = 0.002

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        common = {"api_key": key, "country": self.country, "language": self.language}
        # The paper's code reads Lens and images under Serper's names, so those are taken too.
        if query.kind == "text":
            reply = await send(Request("/google", {**common, "query": query.text, "results": 10}))
            found = entries(reply, "organic_results")
        elif query.kind == "images":
            reply = await send(Request("/google_images", {**common, "query": query.text}))
            found = entries(reply, "images_results", "images")
        else:
            reply = await send(Request("/google_lens", {**common, "url": query.image_url, "exact_matches": "true"}))
            found = entries(reply, "exact_matches", "lens_results", "organic", "visual_matches")
        return read_hits(found, _google_hit)

    def may_bill(self, error: CallError) -> bool:
        return error.status in (None, 404) and super().may_bill(error)


class SerpApi(Reseller):
    max_image_bytes = 500_000
    # The same status stands for the hourly limit.
    own_faults = ((429, "out of searches|no searches left|exhausted", Fault.NO_CREDIT),)

    base_url: BaseUrl = "https://serpapi.com"
    api_key_env: KeyVariable = "SERPAPI_API_KEY"
    text_usd: Price = 0.025
    images_usd: Price = 0.025
    reverse_usd: Price = 0.025

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        engine, results = SERPAPI_SEARCHES[query.kind]
        params = {"api_key": key, "engine": engine, "hl": self.language}
        if query.kind == "reverse":
            params |= {"type": "exact_matches", "country": self.country, "url": query.image_url}
        else:
            params |= {"q": query.text, "gl": self.country}
        if query.jpeg:
            # The upload is free, and lasts ten minutes.
            params["image_id"] = (await send(Request("/image", form={"api_key": key, "image": query.jpeg})))["image_id"]
        reply = await send(Request("/search.json", params))
        status = reply.get("search_metadata", {}).get("status")
        if status == "Error":
            raise CallError(Fault.UNAVAILABLE, message_of(reply))
        if status == "Success" and re.search("(any|no) results", message_of(reply), re.IGNORECASE):
            return []
        return read_hits(entries(reply, results), _google_hit)

    def may_bill(self, error: CallError) -> bool:
        return error.status is None and super().may_bill(error)


class Serper(Reseller):
    own_faults = ((400, "not enough credits", Fault.NO_CREDIT),)

    base_url: BaseUrl = "https://google.serper.dev"
    api_key_env: KeyVariable = "SERPER_API_KEY"
    text_usd: Price = 0.001
    images_usd: Price = 0.001
    reverse_usd: Price = 0.003

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        path, results = SERPER_SEARCHES[query.kind]
        body = {"q": query.text, "url": query.image_url, "gl": self.country, "hl": self.language}
        reply = await send(Request(path, headers={"X-API-KEY": key}, json=body))
        return read_hits(entries(reply, results), _google_hit)
