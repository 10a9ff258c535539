"""The address of the page that a web archive, cache or proxy has copied."""

import re
from urllib.parse import unquote

MAX_NESTING = 4

_ORIGINAL = r"(?P<original>(?:https?:/+)?[\w-]+(?:\.[\w-]+)+(?:[:/?#].*)?)"
_WITH_SCHEME = r"(?P<original>https?:/.+)"
_ARCHIVE_TODAY = r"archive\.(?:today|is|ph|li|vn|md|fo)"
_READERS = r"(?:12ft\.io|1ft\.io|removepaywalls?\.com|smry\.ai|outline\.com|textise\.net|printfriendly\.com)"
# Each is matched against the address without its scheme and `www.`.
_COPIES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # Nearly every archive puts the time of capture before the address.
        rf"[^?#]*?/(?:\d{{14}}|\d{{4}}[\d.-]{{10,14}})(?:[a-z]{{2}}_)?/(?=.*/){_ORIGINAL}",
        rf"[^?#]*?/(?:\d{{4,14}}\*?(?:[a-z]{{2}}_)?|\*)/{_WITH_SCHEME}",
        rf"(?:\w+\.)?archive\.org/(?:web/|save/)?(?:[\d*]+(?:[a-z]{{2}}_)?/)?{_ORIGINAL}",
        rf"{_ARCHIVE_TODAY}/(?:newest/|oldest/|latest/|o/\w+/|[\d.-]+/)?{_ORIGINAL}",
        rf"(?:webcache\.googleusercontent|google)\.com/search\?(?:.*&)?q=cache:(?:[\w-]{{12}}:)?{_ORIGINAL}",
        rf"(?:[\w-]+\.)?(?:cdn\.ampproject\.org|bing-amp\.com)/[cv]/(?:s/)?{_ORIGINAL}",
        rf"google\.[a-z.]{{2,6}}/amp/(?:s/)?{_ORIGINAL}",
        rf"(?:translate\.[\w.]+|{_READERS}|{_ARCHIVE_TODAY}|webcitation\.org|[\w.-]*proxy[\w.-]*)/[^?]*\?(?:.*?&)?"
        r"(?:u|q|q?url|strurl)=(?P<original>[^&]+\.[^&]+).*",
        rf"{_READERS}/{_ORIGINAL}",
        # Reading proxies take the address as their whole path.
        rf"[^/?#]+/{_WITH_SCHEME}",
    )
]
# Translating and library proxies write the host into their own, with hyphens for its dots.
_HOST_WITH_HYPHENS = re.compile(
    r"(?P<host>\w+(?:-+\w+)+)\.(?:translate\.goog|[\w.-]*(?:proxy|idm\.oclc)[\w-]*\.[\w.-]+)(?P<rest>[:/?#].*)?",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"^(?:https?:/+)?(?:www\.)?", re.IGNORECASE)


def original_url(url: str) -> str:
    """The URL itself if it is no copy, or if it does not say what it copies."""
    for _ in range(MAX_NESTING):
        address = _SCHEME.sub("", unquote(url.strip()))
        if match := _HOST_WITH_HYPHENS.fullmatch(address):
            host = "-".join(part.replace("-", ".") for part in match["host"].split("--"))
            url = f"https://{host}{match['rest'] or ''}"
        elif match := next(filter(None, (pattern.fullmatch(address) for pattern in _COPIES)), None):
            url = _SCHEME.sub("https://", match["original"], count=1)
        else:
            break
    return url
