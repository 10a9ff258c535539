"""The crawler outside a build, for the addresses that a user names."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from xpose_ray.common.api_keys import without_secrets
from xpose_ray.common.event_loop import gather
from xpose_ray.errors import ItemError
from xpose_ray.web.crawl.crawler import Crawler
from xpose_ray.web.crawl.hosts import Hosts
from xpose_ray.web.download import Download, open_session
from xpose_ray.web.settings import FetchSettings

# Each may be a clip, and is held in memory until it ends.
MAX_DOWNLOADS = 8
# A larger file than a page gets this long for each MiB that it may have.
SECONDS_PER_MIB = 2

T = TypeVar("T")

_CAUSES = {
    "robots_disallowed": "its site's robots.txt does not allow it",
    "robots_unreachable": "its site does not answer",
    "connection_failed": "its site does not answer",
    "not_a_page": "it is no web page, PDF or feed. If it is a list of addresses, save it and name the file",
    "timeout": "its site is too slow",
    "private_address": "it leads to a private address, which only fetch.allow_private_addresses=true allows",
    **dict.fromkeys(("http_401", "http_403"), "its site refuses, and may want a sign-in"),
    **dict.fromkeys(("http_404", "http_410"), "there is no such page"),
}


class Visitor:
    """Its visits share each host's pace and robots.txt."""

    def __init__(self, settings: FetchSettings) -> None:
        self._settings, self._hosts = settings, Hosts(settings)

    async def visit(self, urls: Sequence[str], keep: Callable[[Download], T], max_mib: int | None = None) -> list[T]:
        """`keep` gets each as it ends. `max_mib` is for files that may be larger than a page."""
        settings = self._settings
        if max_mib:
            timeout_s = max(settings.timeout_s, SECONDS_PER_MIB * max_mib)
            settings = settings.model_copy(update={"max_page_mib": max_mib, "timeout_s": timeout_s})

        async def kept(url: str) -> T:
            return await asyncio.to_thread(keep, await crawler.fetch(url))

        async with open_session(settings) as session:
            slots = asyncio.Semaphore(min(settings.concurrency, MAX_DOWNLOADS))
            crawler = Crawler(session, settings, self._hosts, lambda url: None, None, slots)
            return await gather(map(kept, urls))


def why_not_opened(url: str, error: ItemError) -> str:
    return f"{without_secrets(url)} was not read: {_CAUSES.get(error.reason, error)}"
