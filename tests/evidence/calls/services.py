"""Every live service on one loopback server, each under /<name>, giving its documented replies.

    with FakeServices(link=lambda seen, rank: f"{pages.url}/{rank}") as services:
        os.environ.update(services.environment())      # before Ray starts, so that workers have the keys
        build(settings | services.settings())
        assert len(services.searches) == ...

The replies echo the key wherever a real service might.
"""

import asyncio
import base64
import hashlib
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote

from aiohttp import web

from tests.web_server import WebServer

KEY = "s3cr3t/Key+0123456789abcdef"
KEY_VARIABLES = {
    "scrapingdog": "SCRAPINGDOG_API_KEY",
    "serpapi": "SERPAPI_API_KEY",
    "serper": "SERPER_API_KEY",
    "vision": "GOOGLE_VISION_API_KEY",
    "factcheck": "GOOGLE_FACTCHECK_API_KEY",
}
NAMES = (*KEY_VARIABLES, "searxng", "wikipedia")
KINDS = {
    "scrapingdog": {"google": "text", "google_images": "images", "google_lens": "reverse"},
    "serpapi": {"google": "text", "google_images": "images", "google_lens": "reverse"},
    "serper": {"search": "text", "images": "images", "lens": "reverse"},
    "vision": {"v1/images:annotate": "reverse"},
    "searxng": {"general": "text", "images": "images"},
    "wikipedia": {"w/api.php": "text"},
    "factcheck": {"v1alpha1/claims:search": "text", "v1alpha1/claims:imageSearch": "reverse"},
}
BAD_KEY = {
    "scrapingdog": (401, {"message": "Unauthorized request, please make sure your API key is valid."}),
    "serpapi": (401, {"error": "Invalid API key."}),
    "serper": (403, {"message": "Unauthorized.", "statusCode": 403}),
    "vision": (400, {"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}),
    "factcheck": (400, {"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}),
}
NO_CREDIT = {
    "scrapingdog": (403, {"message": "Request limit reached."}),
    "serpapi": (429, {"error": "Your account has run out of searches."}),
    "serper": (400, {"message": "Not enough credits", "statusCode": 400}),
    "vision": (403, {"error": {"code": 403, "message": "This API method requires billing to be enabled."}}),
}


@dataclass
class Seen:
    """One search, as the service got it."""

    service: str
    kind: str
    query: str | bytes
    """The text, the image's URL, or the image."""
    fields: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def slug(self):
        return hashlib.sha256(repr((self.service, self.kind, self.query)).encode()).hexdigest()[:10]


def failure(status, **headers):
    message = f"Could not answer /search?api_key={quote(KEY, safe='')} for the account {KEY}"
    return web.json_response({"error": message}, status=status, headers=headers)


def refusal(replies, service):
    status, body = replies[service]
    return web.json_response(body, status=status)


class FakeServices(WebServer):
    def __init__(self, link=None, results=3, delay_s=0.0):
        super().__init__(self._serve)
        self.link = link or (lambda seen, rank: f"{self.url}/pages/{seen.slug}/{rank}")
        self.results = results
        self.delay_s = delay_s
        self.reply = lambda seen: None
        """Gives a response, or a JSON body, in place of the usual one."""
        self.searches = []
        """Every search received, whatever its answer. SerpApi's uploads are not searches."""
        self.most_in_flight = Counter()
        self._in_flight = Counter()
        self._uploads = []

    def environment(self):
        return dict.fromkeys(KEY_VARIABLES.values(), KEY)

    def settings(self):
        """Points every service here, with no rate limit and short waits."""
        settings = {f"search.{name}.base_url": f"{self.url}/{name}" for name in NAMES}
        return settings | {f"search.{n}.calls_per_minute": None for n in NAMES} | {"search.calls.retry_wait_s": 0.01}

    def counts(self):
        return Counter((seen.service, seen.kind) for seen in self.searches)

    async def _serve(self, request):
        service, _, path = request.path[1:].partition("/")
        if service not in KINDS or (service == "wikipedia" and path != "w/api.php"):
            return web.Response(status=404)
        body = await request.json() if request.content_type == "application/json" else await request.post()
        fields = {**request.query, **body}
        key = {
            "serper": request.headers.get("X-API-KEY"),
            "vision": request.headers.get("x-goog-api-key"),
            "factcheck": fields.get("key"),
        }.get(service, fields.get("api_key"))
        if service in KEY_VARIABLES and key != KEY:
            return refusal(BAD_KEY, service)
        if (service, path) == ("serpapi", "image"):
            self._uploads.append(fields["image"].file.read())
            return web.json_response({"image_id": str(len(self._uploads) - 1)})

        kind = KINDS[service][fields.get("engine") or fields.get("categories") or path]
        seen = Seen(service, kind, self._query(service, kind, fields), fields, dict(request.headers))
        self.searches.append(seen)
        reply = self.reply(seen)
        self._in_flight[service] += 1
        self.most_in_flight[service] = max(self.most_in_flight[service], self._in_flight[service])
        try:
            await asyncio.sleep(self.delay_s if reply is None else 0)
        finally:
            self._in_flight[service] -= 1
        if isinstance(reply, web.Response):
            return reply
        links = [self.link(seen, rank) for rank in range(1, self.results + 1)]
        return web.json_response(document(seen, links) if reply is None else reply)

    def _query(self, service, kind, fields):
        if service == "vision":
            return base64.b64decode(fields["requests"][0]["image"]["content"])
        if "image_id" in fields:
            return self._uploads[int(fields["image_id"])]
        if kind == "reverse":
            return fields["imageUri" if service == "factcheck" else "url"]
        return fields[{"scrapingdog": "query", "factcheck": "query", "wikipedia": "srsearch"}.get(service, "q")]


def document(seen, links):
    """The service's reply with these links, or its way of saying that there are none."""
    service, kind = seen.service, seen.kind
    title, snippet = "Flood report", "The river rose by two metres on Thursday."
    if service == "vision":
        pages = [
            {"url": link, "pageTitle": "<b>Flood</b> report", "fullMatchingImages": [{"url": f"{link}.jpg"}]}
            for link in links
        ]
        found = {"pagesWithMatchingImages": pages} if pages else {}
        return {"responses": [{"webDetection": {"bestGuessLabels": [{"label": "flood"}], **found}}]}
    if service == "searxng":
        common = {"title": title, "content": snippet, "publishedDate": "2024-05-02T00:00:00"}
        results = [{"url": link, "img_src": f"{link}.jpg" if kind == "images" else "", **common} for link in links]
        return {"results": results, "unresponsive_engines": []}
    if service == "wikipedia":
        common = {"snippet": "The <span>river</span> rose", "timestamp": "2024-05-02T00:00:00Z"}
        return {"query": {"search": [{"title": f"{title} {n}", "pageid": n, **common} for n in range(len(links))]}}
    if service == "factcheck":
        review = {"title": title, "reviewDate": "2024-05-02T00:00:00Z", "textualRating": "False"}
        claim = {"text": "The dam burst", "claimDate": "2020-01-01T00:00:00Z"}
        claims = [{**claim, "claimReview": [{"url": link, **review}]} for link in links]
        found = {"claims": claims} if kind == "text" else {"results": [{"claim": claim} for claim in claims]}
        return found if links else {}

    image = "imageUrl" if service == "serper" else "original" if kind == "images" else "thumbnail"
    results = [
        {"title": title, "link": link}
        | ({"snippet": snippet, "date": "May 2, 2024"} if kind == "text" else {image: f"{link}.jpg"})
        for link in links
    ]
    if service == "serper":
        return {"images" if kind == "images" else "organic": results, "credits": 1}
    lens = "lens_results" if service == "scrapingdog" else "exact_matches"
    found = {{"text": "organic_results", "images": "images_results", "reverse": lens}[kind]: results}
    if service == "scrapingdog":
        return found
    nothing = {"error": "Google hasn't returned any results for this query."}
    return {"search_metadata": {"status": "Success"}, "search_parameters": {"api_key": KEY}} | (
        found if links else nothing
    )
