"""SerpApi's Google, Google Images and Google Lens."""

import re

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import entries, google_hit, message_of, read_hits
from xpose_ray.evidence.search.service import CallError, Fault, GoogleScraper, Price, Query, Request, Send
from xpose_ray.settings import BaseUrl, KeyVariable

ENGINES_AND_LISTS = {
    "text": ("google", "organic_results"),
    "images": ("google_images", "images_results"),
    "reverse": ("google_lens", "exact_matches"),
}


class SerpApi(GoogleScraper):
    max_image_bytes = 500_000

    base_url: BaseUrl = "https://serpapi.com"
    api_key_env: KeyVariable = "SERPAPI_API_KEY"
    text_usd: Price = 0.025
    images_usd: Price = 0.025
    reverse_usd: Price = 0.025

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        engine, results = ENGINES_AND_LISTS[query.kind]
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
        return read_hits(entries(reply, results), google_hit)

    def fault(self, status: int, message: str) -> Fault:
        # The same status stands for the hourly limit.
        if status == 429 and re.search("out of searches|no searches left|exhausted", message, re.IGNORECASE):
            return Fault.NO_CREDIT
        return super().fault(status, message)

    def may_bill(self, error: CallError) -> bool:
        return error.status is None and super().may_bill(error)
