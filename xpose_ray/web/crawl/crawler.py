"""Fetches a batch of URLs. Each request, be it a redirect, a retry or a robots.txt, waits for its host's turn."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

import aiohttp
from yarl import URL

from xpose_ray.common.messenger import Messenger
from xpose_ray.errors import ItemError
from xpose_ray.web.crawl.hosts import Hosts
from xpose_ray.web.crawl.refresh import refresh_target
from xpose_ray.web.crawl.result_links import is_result_link, unwrapped
from xpose_ray.web.crawl.robots import MAX_ROBOTS_REDIRECTS, ROBOTS_BODY, RobotsFile, Rules
from xpose_ray.web.download import Download, Wanted, request, web_url, with_own_cookies
from xpose_ray.web.settings import FetchSettings

HTML_TYPES = ("text/html", "application/xhtml+xml")
PAGE_TYPES = (*HTML_TYPES, "application/octet-stream")
IMAGE_TYPES = (
    *(
        f"image/{name}"
        for name in ("jpeg", "jpg", "pjpeg", "png", "webp", "gif", "avif", "bmp", "tiff", "heic", "heif")
    ),
    *("application/octet-stream", "binary/octet-stream"),
)
NO_BODY = Wanted(0, content_types=())
ROBOTS_POLL_S = 0.2


def host_name(url: URL) -> str:
    """What limits apply to: every port and scheme of a name, with or without `www.`."""
    return (url.raw_host or "").rstrip(".").removeprefix("www.")


class Crawler:
    """For one batch, in one event loop."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        settings: FetchSettings,
        hosts: Hosts | Messenger,
        excluded: Callable[[str], str | None],
        content_types: Collection[str] | None = PAGE_TYPES,
        slots: asyncio.Semaphore | None = None,
    ) -> None:
        """Crawlers that are given the same `slots` share one limit on their requests."""
        self._session = session
        self._settings = settings
        self._hosts = Messenger.to(hosts)
        self._excluded = excluded
        self._body = Wanted(int(settings.max_page_mib * 2**20), content_types)
        self._deadline = time.monotonic() + settings.queue_timeout_s
        self._slots = slots or asyncio.Semaphore(settings.concurrency)
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rules: dict[URL, asyncio.Task[Rules]] = {}

    async def fetch(self, start: str) -> Download:
        try:
            url = web_url(start)
        except ItemError as error:
            return Download(start, error=error)
        visited = []
        async with with_own_cookies(self._session) as chain:
            for _ in range(self._settings.max_redirects + 1):
                url = unwrapped(url).with_user(None)
                if reason := self._excluded(str(url)):
                    return Download(str(url), excluded=reason)
                visited.append(url)
                got = await (self._resolve(chain, url) if is_result_link(url) else self._visit(chain, url))
                if got.location is None:
                    return got
                url = got.location
        # The hop at which a loop was given up is no address to send a reader to.
        first = next((hop for hop in visited if not is_result_link(hop)), visited[0])
        return Download(str(first), got.status, error=ItemError("too_many_redirects"))

    async def _resolve(self, chain: aiohttp.ClientSession, link: URL) -> Download:
        """Without robots.txt: only the `Location` is read, and the target's own robots.txt is obeyed."""
        got = await self._request(chain, link, NO_BODY)
        return got if got.location or got.error else replace(got, error=ItemError("unresolved_link", retryable=True))

    async def _visit(self, chain: aiohttp.ClientSession, url: URL) -> Download:
        origin = url.origin()
        if origin not in self._rules:
            self._rules[origin] = asyncio.create_task(self._load_rules(origin))
        if refusal := (await self._rules[origin]).refusal(url):
            return Download(str(url), error=refusal)
        got = await self._request(chain, url, self._body)
        if got.content_type in HTML_TYPES and not (got.location or got.error):
            return replace(got, location=refresh_target(got.body, url, got.refresh))
        return got

    async def _load_rules(self, origin: URL) -> Rules:
        while True:
            file, ours = await self._hosts.call("robots", str(origin))
            if file:
                return await asyncio.to_thread(Rules, file)
            if ours:
                break
            await asyncio.sleep(ROBOTS_POLL_S)
        url = origin / "robots.txt"
        async with with_own_cookies(self._session) as chain:
            for _ in range(MAX_ROBOTS_REDIRECTS + 1):
                got = await self._request(chain, url, ROBOTS_BODY)
                if got.location is None:
                    break
                url = got.location
        file = RobotsFile.of(got)
        rules = await asyncio.to_thread(Rules, file)
        await self._hosts.call("keep_robots", str(origin), file, host_name(origin), rules.crawl_delay_s)
        return rules

    async def _request(self, chain: aiohttp.ClientSession, url: URL, wanted: Wanted) -> Download:
        """With retries. If the host will not take another, the last answer stands."""
        host = host_name(url)
        got = Download(str(url), error=ItemError("host_deferred", f"{host} is left to the next run", retryable=True))
        wait_s = 0.0
        for attempt in range(self._settings.max_attempts):
            await asyncio.sleep(wait_s)
            if (lease := await self._take_turn(host)) is None:
                break
            wait_s, back_off_s = self._settings.wait_s(attempt + 1), 0.0
            try:
                got = await request(chain, url, wanted)
                passing = got.error is not None and got.error.retryable
                if passing and (got.status in (429, 503) or got.retry_after_s):
                    back_off_s = max(wait_s, got.retry_after_s)
            finally:
                self._slots.release()
                await self._hosts.call("end_turn", host, lease, back_off_s)
            if not passing:
                break
        return got

    async def _take_turn(self, host: str) -> int | None:
        """A lease, with one of this actor's slots; None if the host is left to the next run."""
        # One asker for each host, and no slot is held while asleep, so a slow host holds up no other.
        async with self._queues[host]:
            while time.monotonic() < self._deadline:
                # The slot first: a lease must not run out before its request has begun.
                await self._slots.acquire()
                try:
                    turn = await self._hosts.call("take_turn", host)
                except BaseException:
                    self._slots.release()
                    raise
                if turn.lease is not None:
                    return turn.lease
                self._slots.release()
                if turn.wait_s > self._settings.max_pause_s:
                    break
                await asyncio.sleep(min(turn.wait_s, self._deadline - time.monotonic()))
        return None
