"""Which sources give no evidence (X-POSE, section 3): social platforms and low-credibility sites. Unrated ones stay."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from xpose_ray.web.archives import original_url

SOCIAL_PLATFORMS = (
    *("x.com", "twitter.com", "t.co"),
    *("facebook.com", "fb.com", "fb.watch", "fb.me"),
    *("instagram.com", "instagr.am"),
    *("youtube.com", "youtu.be", "youtube-nocookie.com"),
    "tiktok.com",
)


# Each stage from the download to the finding asks about a page's address.
@lru_cache(4096)
def host_and_path(url: str) -> tuple[str, str]:
    """Of a URL or a bare domain, in lower case and ASCII, without `www.`. The host is empty if there is none."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"//{url.strip()}")
    except ValueError:
        return "", ""
    host = (parts.hostname or "").strip("*.").removeprefix("www.")
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return host, unquote(parts.path).lower().rstrip("/")


def is_same_page(one: str, other: str) -> bool:
    """Also if one is an archive's copy, or has more parameters, as a link that was shared does."""
    one, other = original_url(one), original_url(other)
    fewer, more = sorted(
        (set(url.partition("#")[0].partition("?")[2].split("&")) - {""} for url in (one, other)), key=len
    )
    return host_and_path(one) == host_and_path(other) and fewer <= more


class SiteList:
    """Domains, each with its subdomains, and each whole or only below a path. Archived copies of them count too."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)
        for host, path in map(host_and_path, entries):
            self._paths[host].append(f"{path}/")

    def __contains__(self, url: str) -> bool:
        return bool(self._paths) and any(map(self._lists, {url, original_url(url)}))

    def _lists(self, url: str) -> bool:
        host, path = host_and_path(url)
        labels = host.split(".")
        domains = (".".join(labels[start:]) for start in range(len(labels)))
        return any(f"{path}/".startswith(prefix) for domain in domains for prefix in self._paths.get(domain, ()))


class SourceFilter:
    def __init__(self, exclude_social: bool, low_credibility: Iterable[str]) -> None:
        self._lists = {
            "low_credibility": SiteList(low_credibility),
            "social_platform": SiteList(SOCIAL_PLATFORMS if exclude_social else ()),
        }

    def reason(self, url: str | None) -> str | None:
        """Why the source is left out, or None if it stays."""
        return next((reason for reason, sites in self._lists.items() if url and url in sites), None)
