"""What all actors know of each host: its robots.txt, and which requests it has given a permit. No method waits."""

import itertools
import math
import re
import threading
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from time import monotonic

from protego import Protego
from yarl import URL

from xpose_ray.errors import ItemError
from xpose_ray.web.download import PRODUCT_TOKEN, Download
from xpose_ray.web.settings import FetchSettings

# Protego takes a group for `xpose` to be ours, where the RFC matches only the whole name.
_STARTS = "|".join(re.escape(PRODUCT_TOKEN[:end]) for end in range(1, len(PRODUCT_TOKEN)))
_PART_OF_OUR_NAME = re.compile(rf"^(\s*user-?agent\s*:\s*)(?:{_STARTS})(?=\s|#|$)", re.IGNORECASE | re.MULTILINE)

POLL_S = 0.05
# A request ends within its timeout, so a permit this much older belongs to an actor that has died.
PERMIT_MARGIN_S = 5
ROBOTS_KEPT_S = 24 * 3600
ROBOTS_ERROR_KEPT_S = 600
MAX_ROBOTS_FILES = 50_000


@dataclass(frozen=True)
class RobotsFile:
    """Compressed, since one process keeps every host's."""

    packed: bytes = zlib.compress(b"")
    error: ItemError | None = None
    """Why nothing may be fetched."""

    @classmethod
    def of(cls, answer: Download) -> "RobotsFile":
        """What an answer to /robots.txt means (RFC 9309, section 2.3)."""
        if (error := answer.error) is None:
            return cls(zlib.compress(answer.body))
        if error.reason == "host_deferred" or not (error.retryable or answer.status):
            return cls(error=error)
        if error.retryable:
            return cls(error=ItemError("robots_unreachable", str(error), retryable=True))
        # A 4xx, or redirects that lead nowhere: the file is "unavailable", and everything is allowed.
        return cls()


class Rules:
    def __init__(self, file: RobotsFile) -> None:
        self._error = file.error
        text = zlib.decompress(file.packed).decode("utf-8-sig", "replace")
        self._parsed = Protego.parse(_PART_OF_OUR_NAME.sub(r"\1another", text))
        self.crawl_delay_s = self._parsed.crawl_delay(PRODUCT_TOKEN) or 0

    def refusal(self, url: URL) -> ItemError | None:
        if self._error or self._parsed.can_fetch(str(url), PRODUCT_TOKEN):
            return self._error
        return ItemError("robots_disallowed")


@dataclass
class _Host:
    free_at: float = -math.inf
    crawl_delay_s: float = 0
    permits: dict[int, float] = field(default_factory=dict)
    """When each expires."""


class Hosts:
    """Only durations go in and out, so the nodes' clocks need not agree."""

    def __init__(self, settings: FetchSettings) -> None:
        self.use(settings)
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._hosts: defaultdict[str, _Host] = defaultdict(_Host)
        # With the time of expiry. None stands for a file that some actor is fetching.
        self._robots: dict[str, tuple[RobotsFile | None, float]] = {}

    def use(self, settings: FetchSettings) -> None:
        self._settings, self._permit_s = settings, settings.timeout_s + PERMIT_MARGIN_S

    def ask_permit(self, name: str) -> tuple[int | None, float]:
        """A permit's number if a request may go now. Otherwise None, and how soon it is worth asking again."""
        with self._lock:
            host, now = self._hosts[name], monotonic()
            host.permits = {permit: expiry for permit, expiry in host.permits.items() if expiry > now}
            if now < host.free_at:
                return None, host.free_at - now
            if len(host.permits) >= self._settings.host_concurrency:
                return None, max(POLL_S, min(1, self._gap_s(host)))
            permit = next(self._numbers)
            host.permits[permit] = now + self._permit_s
            self._pause(host, self._gap_s(host))
            return permit, 0

    def return_permit(self, name: str, permit: int, back_off_s: float) -> None:
        with self._lock:
            host = self._hosts[name]
            host.permits.pop(permit, None)
            # From the end as well, since only then is the request known to have reached the server.
            self._pause(host, max(self._gap_s(host), back_off_s))

    def robots(self, origin: str) -> tuple[RobotsFile | None, bool]:
        """The file if it is known, and whether the caller is the one to fetch it."""
        with self._lock:
            file, expiry = self._robots.get(origin, (None, -math.inf))
            if monotonic() < expiry:
                return file, False
            self._robots[origin] = None, monotonic() + self._permit_s
            return None, True

    def keep_robots(self, origin: str, file: RobotsFile, name: str, crawl_delay_s: float) -> None:
        with self._lock:
            self._robots[origin] = file, monotonic() + (ROBOTS_ERROR_KEPT_S if file.error else ROBOTS_KEPT_S)
            if len(self._robots) > MAX_ROBOTS_FILES:
                del self._robots[next(iter(self._robots))]
            host = self._hosts[name]
            host.crawl_delay_s = max(host.crawl_delay_s, crawl_delay_s)
            # A delay too long to wait for must still let one page through, or no run would ever get any.
            if crawl_delay_s <= self._settings.max_pause_s:
                self._pause(host, crawl_delay_s)

    def _gap_s(self, host: _Host) -> float:
        return max(self._settings.host_gap_s, host.crawl_delay_s)

    def _pause(self, host: _Host, seconds: float) -> None:
        host.free_at = max(host.free_at, monotonic() + seconds)
