"""Fetches a batch of URLs. Each request, be it a redirect, a retry or a robots.txt, needs a permit from its host."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import aiohttp
from lxml.etree import ParserError
from lxml.html import HTMLParser, document_fromstring
from yarl import URL

from xpose_ray.common.messenger import Messenger
from xpose_ray.errors import ItemError
from xpose_ray.web.crawl.hosts import Hosts, RobotsFile, Rules
from xpose_ray.web.download import Download, Wanted, follow, request, web_url
from xpose_ray.web.settings import FetchSettings

HTML_TYPES = ("text/html", "application/xhtml+xml")
PAGE_TYPES = (*HTML_TYPES, "application/octet-stream")
_IMAGE_FORMATS = ("jpeg", "jpg", "pjpeg", "png", "webp", "gif", "avif", "bmp", "tiff", "heic", "heif")
IMAGE_TYPES = (*(f"image/{name}" for name in _IMAGE_FORMATS), "application/octet-stream", "binary/octet-stream")
NO_BODY = Wanted(0, content_types=())
ROBOTS_BODY = Wanted(512 * 1024, truncate=True)
MAX_ROBOTS_REDIRECTS = 5
ROBOTS_POLL_S = 0.2
# A `refresh` tag is in the head, and this parse has no child process to limit its time.
MAX_PARSED_BYTES = 2**16
MAX_IMMEDIATE_S = 1
MAX_STUB_DELAY_S = 30
MAX_STUB_CHARS = 300

_GOOGLE = re.compile(r"(www\.)?google\.(com|(com?\.)?[a-z]{2})")
_REFRESH_TAG = re.compile(rb"http-equiv\s*=\s*[\"']?\s*refresh", re.IGNORECASE)
_REFRESH = re.compile(r"\s*(\d*\.?\d+)(?:\s*[;,]\s*|\s+)(?:url\s*=\s*)?(\S.*)", re.IGNORECASE | re.DOTALL)


def host_name(url: URL) -> str:
    """What limits apply to: every port and scheme of a name, with or without `www.`."""
    return (url.raw_host or "").rstrip(".").removeprefix("www.")


def is_result_link(url: URL) -> bool:
    """Whether it is one of Google's links that stand for a page on another site."""
    return url.path in ("/goto", "/url") and bool(_GOOGLE.fullmatch(url.host or ""))


def unwrapped(url: URL) -> URL:
    """The target of a result link that gives it in the clear, and otherwise the URL itself."""
    if is_result_link(url):
        for name in ("url", "q"):
            with suppress(ItemError):
                return web_url(url.query.get(name, ""))
    return url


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
        visited: list[URL] = []

        async def hop(chain: aiohttp.ClientSession, url: URL) -> Download:
            url = unwrapped(url).with_user(None)
            if reason := self._excluded(str(url)):
                return Download(str(url), excluded=reason)
            visited.append(url)
            return await (self._resolve(chain, url) if is_result_link(url) else self._visit(chain, url))

        got = await follow(self._session, start, self._settings.max_redirects, hop)
        if got.error and got.error.reason == "too_many_redirects":
            # The hop at which a loop was given up is no address to send a reader to.
            return replace(got, final_url=str(next((url for url in visited if not is_result_link(url)), visited[0])))
        return got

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
        get = partial(self._request, wanted=ROBOTS_BODY)
        file = RobotsFile.of(await follow(self._session, str(origin / "robots.txt"), MAX_ROBOTS_REDIRECTS, get))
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
            if (permit := await self._permit(host)) is None:
                break
            wait_s, back_off_s = self._settings.wait_s(attempt + 1), 0.0
            try:
                got = await request(chain, url, wanted)
                passing = got.error is not None and got.error.retryable
                if passing and (got.status in (429, 503) or got.retry_after_s):
                    back_off_s = max(wait_s, got.retry_after_s)
            finally:
                self._slots.release()
                await self._hosts.call("return_permit", host, permit, back_off_s)
            if not passing:
                break
        return got

    async def _permit(self, host: str) -> int | None:
        """A permit's number, with one of this actor's slots; None if the host is left to the next run."""
        # One asker for each host, and no slot is held while asleep, so a slow host holds up no other.
        async with self._queues[host]:
            while time.monotonic() < self._deadline:
                # The slot first: a permit must not run out before its request has begun.
                await self._slots.acquire()
                try:
                    permit, wait_s = await self._hosts.call("ask_permit", host)
                except BaseException:
                    self._slots.release()
                    raise
                if permit is not None:
                    return permit
                self._slots.release()
                if wait_s > self._settings.max_pause_s:
                    break
                await asyncio.sleep(min(wait_s, self._deadline - time.monotonic()))
        return None


def refresh_target(html: bytes, url: URL, header: str | None = None) -> URL | None:
    """Where a `refresh` tag or header sends the reader at once, or after a short wait from a page with no story."""
    start = html[:MAX_PARSED_BYTES]
    if not (header or _REFRESH_TAG.search(start)):
        return None
    try:
        tree = document_fromstring(start.decode(errors="replace").encode(), HTMLParser(encoding="utf-8"))
    except ParserError:
        tree = document_fromstring("<html></html>")
    shown = tree.xpath("//body//text()[not(ancestor::script or ancestor::style)]")
    is_stub = len(html) == len(start) and len(" ".join("".join(shown).split())) <= MAX_STUB_CHARS
    # On a page with a story, a tag in `noscript` leads to a request to turn on JavaScript.
    tags = tree.iter("meta") if is_stub else tree.xpath("//meta[not(ancestor::noscript)]")
    contents = [tag.get("content", "") for tag in tags if tag.get("http-equiv", "").strip().lower() == "refresh"]
    for content in [header or "", *contents]:
        match = _REFRESH.fullmatch(content)
        if match and float(match[1]) <= (MAX_STUB_DELAY_S if is_stub else MAX_IMMEDIATE_S):
            with suppress(ItemError):
                base = web_url(tree.xpath("string(//base/@href)"), url)
                if (target := web_url(match[2].strip().strip("'\""), base)) != url:
                    return target
    return None
