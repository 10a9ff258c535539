"""Links with which a person can go on searching. Nothing is sent until one is opened."""

from collections.abc import Sequence
from urllib.parse import quote

from xpose_ray.evidence.calls.image_access import can_fetch
from xpose_ray.evidence.findings import REFUTED, SUPPORTED
from xpose_ray.evidence.search.service import service_query
from xpose_ray.text.posts import plain_query

MAX_WORDS, MAX_CHARS = 24, 200
_BY_TEXT = {
    "The web": "https://www.google.com/search?q={}",
    "Fact-checks": "https://toolbox.google.com/factcheck/explorer/search/{}",
}
# For an image that has a public address, and for one that must be uploaded.
_BY_IMAGE = {
    "The image, on Google Lens": ("https://lens.google.com/uploadbyurl?url={}", "https://images.google.com/"),
    "The image, on TinEye": ("https://tineye.com/search?url={}", "https://tineye.com/"),
}


def search_links(finding: str | None, words: str, image_sources: Sequence[str]) -> dict[str, str]:
    """By what each searches. A post that is settled has none."""
    if finding in (SUPPORTED, REFUTED):
        return {}
    query = quote(service_query(plain_query(words), MAX_WORDS, MAX_CHARS), safe="")
    links = {name: address.format(query) for name, address in _BY_TEXT.items() if query}
    for name, (by_address, by_upload) in _BY_IMAGE.items() if image_sources else ():
        is_public = can_fetch(by_upload, source := image_sources[0] or "")
        links[name] = by_address.format(quote(source, safe="")) if is_public else by_upload
    return links
