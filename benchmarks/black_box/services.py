"""Search services and news sites that answer at once. No two searches find the same page."""

import random
import time
from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import Any

from aiohttp import web

from benchmarks.black_box.invented import sentences
from benchmarks.black_box.serving import serve

SITES, FIRST_ADDRESS = 200, IPv4Address("127.0.1.1")
KEY_VARIABLE = "BENCHMARK_SEARCH_KEY"
# High enough that no limit of a service or a host sets a build's pace.
REQUESTS_AT_ONCE, CAP_USD = 256, 10_000


class Services:
    def __init__(self, results_per_search: int) -> None:
        self._results = results_per_search
        self.environment = {KEY_VARIABLE: "only-for-benchmarks"}
        self.reset()
        app = web.Application()
        app.router.add_get("/search", self._searxng)
        app.router.add_post("/search", self._serper)
        app.router.add_post("/v1/images:annotate", self._vision)
        app.router.add_get("/news/{name}", self._page)
        self._url, *self._sites = serve(app, ["127.0.0.1", *(str(FIRST_ADDRESS + n) for n in range(SITES))])

    def reset(self) -> None:
        self.calls = self.downloads = 0
        self.first_call_at: float | None = None

    def settings(self, text_providers: Sequence[str]) -> dict[str, Any]:
        """The text providers can be `searxng` and `serper`. Serper and the image provider are paid for."""
        free = {"base_url": self._url, "concurrency": REQUESTS_AT_ONCE, "calls_per_minute": None}
        paid = free | {"api_key_env": KEY_VARIABLE}
        providers = {"text_providers": list(text_providers), "image_providers": ["vision"]}
        return {
            "search": providers | {"results_per_route": self._results, "searxng": free, "serper": paid, "vision": paid},
            "fetch": {"allow_private_addresses": True, "host_gap_s": 0, "host_concurrency": REQUESTS_AT_ONCE},
            "spending.cap_usd": CAP_USD,
        }

    def _found(self, query: str | bytes) -> list[str]:
        self.calls += 1
        self.first_call_at = self.first_call_at or time.time()
        chance = random.Random(query)
        return [f"{chance.choice(self._sites)}/news/{chance.getrandbits(64)}" for _ in range(self._results)]

    async def _searxng(self, request: web.Request) -> web.Response:
        urls = self._found(request.query["q"])
        return web.json_response({"results": [{"url": url, "title": "A report"} for url in urls]})

    async def _serper(self, request: web.Request) -> web.Response:
        urls = self._found(await request.read())
        return web.json_response({"organic": [{"link": url, "title": "A report"} for url in urls]})

    async def _vision(self, request: web.Request) -> web.Response:
        urls = self._found(await request.read())
        pages = [{"url": url, "pageTitle": "A report", "fullMatchingImages": [{"url": f"{url}.jpg"}]} for url in urls]
        return web.json_response({"responses": [{"webDetection": {"pagesWithMatchingImages": pages}}]})

    async def _page(self, request: web.Request) -> web.Response:
        """The image that the search matched has a caption, so that no image needs to be downloaded."""
        self.downloads += 1
        chance = random.Random(name := request.match_info["name"])
        figure = f'<figure><img src="/news/{name}.jpg"><figcaption>{sentences(chance)}</figcaption></figure>'
        article = f"<article>{figure}<p>{sentences(chance, 3)}</p><p>{sentences(chance, 3)}</p></article>"
        page = f"<html><head><title>{sentences(chance)}</title></head><body>{article}</body></html>"
        return web.Response(text=page, content_type="text/html")
