"""Google's result links, which stand for a page on another site."""

import re
from contextlib import suppress

from yarl import URL

from xpose_ray.errors import ItemError
from xpose_ray.web.download import web_url

_GOOGLE = re.compile(r"(www\.)?google\.(com|(com?\.)?[a-z]{2})")


def is_result_link(url: URL) -> bool:
    return url.path in ("/goto", "/url") and bool(_GOOGLE.fullmatch(url.host or ""))


def unwrapped(url: URL) -> URL:
    """The target of a result link that gives it in the clear, and otherwise the URL itself."""
    if is_result_link(url):
        for name in ("url", "q"):
            with suppress(ItemError):
                return web_url(url.query.get(name, ""))
    return url
