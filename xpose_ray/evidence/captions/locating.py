"""Finds an image on a page by its address, which a site varies with the size, the format and the server."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote, urlsplit

from xpose_ray.evidence.captions.pictures import Picture

# A path segment this long is a digest or a slug, which names one image wherever it is served from.
TELLING_SEGMENT_CHARS = 16

_EXTENSIONS = re.compile(r"(?:\.(?:jpe?g|png|webp|gif|avif))+$")
_SIZE_SUFFIX = re.compile(r"(?:[-_]\d{2,4}x\d{2,4}|-scaled|@\dx)$")
_PROXIED = re.compile(r"[=/](https?://[^&/]+/[^&]+)")


def locate(pictures: Sequence[Picture], urls: Iterable[str]) -> list[Picture]:
    """The pictures that are the image at any of these addresses."""
    wanted = {name for url in urls for name in _names(url)}
    return [picture for picture in pictures if any(wanted & _names(url) for url in picture.urls)]


def _names(url: str) -> set[str]:
    """The address itself, and what stays of it in the image's other sizes."""
    url = unquote(unquote(url))
    # A resizing proxy names the original in its path, or in its query if the path names no image.
    path = url.partition("?")[0]
    inner = _PROXIED.findall(path if _EXTENSIONS.search(path.lower()) else url)
    try:
        parts = urlsplit(inner[-1] if inner else url)
    except ValueError:
        return {url}
    host, segments = parts.netloc.lower().removeprefix("www."), list(filter(None, parts.path.split("/")))
    exact = f"{host}/{'/'.join(segments)}?{parts.query}"
    # Without a file's extension, it may be the query that says which image is meant.
    if not segments or (parts.query and not _EXTENSIONS.search(segments[-1].lower())):
        return {exact}
    segments[-1] = _SIZE_SUFFIX.sub("", _EXTENSIONS.sub("", segments[-1].lower()))
    telling = [place for place, segment in enumerate(segments) if len(segment) >= TELLING_SEGMENT_CHARS]
    return {exact, "/".join(segments[telling[-1] :] if telling else [host, *segments])}
