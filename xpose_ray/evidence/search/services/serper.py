"""Serper's Google, Google Images and Google Lens."""

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import entries, google_hit, read_hits
from xpose_ray.evidence.search.service import Fault, GoogleScraper, Price, Query, Request, Send
from xpose_ray.settings import BaseUrl, KeyVariable

PATHS_AND_LISTS = {"text": ("/search", "organic"), "images": ("/images", "images"), "reverse": ("/lens", "organic")}


class Serper(GoogleScraper):
    base_url: BaseUrl = "https://google.serper.dev"
    api_key_env: KeyVariable = "SERPER_API_KEY"
    text_usd: Price = 0.001
    images_usd: Price = 0.001
    reverse_usd: Price = 0.003

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        path, results = PATHS_AND_LISTS[query.kind]
        body = {"q": query.text, "url": query.image_url, "gl": self.country, "hl": self.language}
        reply = await send(Request(path, headers={"X-API-KEY": key}, json=body))
        return read_hits(entries(reply, results), google_hit)

    def fault(self, status: int, message: str) -> Fault:
        if status == 400 and "not enough credits" in message.lower():
            return Fault.NO_CREDIT
        return super().fault(status, message)
