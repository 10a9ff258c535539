"""What all actors know of each host: which requests it has given a permit, and its robots.txt. No method waits."""

import itertools
import math
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from time import monotonic

from xpose_ray.web.crawl.robots import RobotsFile
from xpose_ray.web.settings import FetchSettings

POLL_S = 0.05
# A request ends within its timeout, so a permit this much older belongs to an actor that has died.
PERMIT_MARGIN_S = 5
ROBOTS_KEPT_S = 24 * 3600
ROBOTS_ERROR_KEPT_S = 600
MAX_ROBOTS_FILES = 50_000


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
