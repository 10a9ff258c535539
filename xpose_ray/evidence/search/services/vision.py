"""Google Cloud Vision's web detection: reverse image search from bytes."""

from base64 import b64encode

from pydantic import PositiveFloat

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.reading import Entry, entries, hit, message_of, read_hits, without_markup
from xpose_ray.evidence.search.service import CallError, GoogleApi, Price, Query, Request, Send
from xpose_ray.settings import BaseUrl, KeyVariable

# An image's own error comes inside a 200, with a gRPC code.
STATUS_OF_CODE = {4: 504, 7: 403, 8: 429, 13: 500, 14: 503, 16: 401}
BESIDE_PAGES = {
    "webEntities",
    "bestGuessLabels",
    "fullMatchingImages",
    "partialMatchingImages",
    "visuallySimilarImages",
}


class Vision(GoogleApi):
    kinds = ("reverse",)
    takes_image_url = False
    max_image_bytes = 4_000_000

    base_url: BaseUrl = "https://vision.googleapis.com"
    api_key_env: KeyVariable = "GOOGLE_VISION_API_KEY"
    reverse_usd: Price = 0.0035
    calls_per_minute: PositiveFloat | None = 1800

    async def search(self, send: Send, query: Query, key: str) -> list[Hit]:
        image = {"content": b64encode(query.jpeg or b"").decode()}
        body = {"requests": [{"image": image, "features": [{"type": "WEB_DETECTION", "maxResults": 20}]}]}
        reply = await send(Request("/v1/images:annotate", headers={"x-goog-api-key": key}, json=body))
        (response,) = entries(reply, "responses")
        if "error" in response:
            message = message_of(response)
            raise CallError(self.fault(STATUS_OF_CODE.get(response["error"].get("code"), 400), message), message)
        # Whatever is empty is left out.
        detection = response["webDetection"] if response else {}
        if detection.keys() <= BESIDE_PAGES:
            return []
        return read_hits(entries(detection, "pagesWithMatchingImages"), _page)


def _page(page: Entry) -> Hit:
    images = page.get("fullMatchingImages") or page.get("partialMatchingImages") or [{}]
    return hit(page.get("url"), without_markup(page.get("pageTitle")), image_url=images[0].get("url"))
