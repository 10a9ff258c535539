"""ScrapingDog's Google, Google Images and Google Lens, which the X-POSE paper used."""

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import entries, google_hit, read_hits
from xpose_ray.evidence.search.service import CallError, Fault, GoogleScraper, Price, Query, Request, Send
from xpose_ray.settings import BaseUrl, KeyVariable


class ScrapingDog(GoogleScraper):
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
        return read_hits(found, google_hit)

    def fault(self, status: int, message: str) -> Fault:
        if status == 403:
            return Fault.BAD_KEY if "key" in message.lower() else Fault.NO_CREDIT
        # 410: it gave up on Google after a minute.
        return Fault.UNAVAILABLE if status == 410 else super().fault(status, message)

    def may_bill(self, error: CallError) -> bool:
        return error.status in (None, 404) and super().may_bill(error)
