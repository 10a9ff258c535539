"""What all actors know of each host: whose turn it is, and its robots.txt. No method waits."""

import itertools
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from xpose_ray.web.crawl.robots import RobotsFile
from xpose_ray.web.settings import FetchSettings

POLL_S = 0.05
# A request ends within its timeout, so a lease this much older belongs to an actor that has died.
LEASE_MARGIN_S = 5
ROBOTS_KEPT_S = 24 * 3600
ROBOTS_ERROR_KEPT_S = 600
MAX_ROBOTS_FILES = 50_000


class Turn(NamedTuple):
    lease: int | None = None
    """Set if the request may go now."""
    wait_s: float = 0
    """Otherwise, how soon it is worth asking again."""


@dataclass
class _Host:
    free_at: float = -math.inf
    crawl_delay_s: float = 0
    leases: dict[int, float] = field(default_factory=dict)
    """When each expires."""


class Hosts:
    """Only durations go in and out, so the nodes' clocks need not agree."""

    def __init__(self, settings: FetchSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.use(settings)
        self._clock = clock
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._hosts: defaultdict[str, _Host] = defaultdict(_Host)
        # With the time of expiry. None stands for a file that some actor is fetching.
        self._robots: dict[str, tuple[RobotsFile | None, float]] = {}

    def use(self, settings: FetchSettings) -> None:
        self._settings, self._lease_s = settings, settings.timeout_s + LEASE_MARGIN_S

    def take_turn(self, name: str) -> Turn:
        with self._lock:
            host, now = self._hosts[name], self._clock()
            host.leases = {lease: expiry for lease, expiry in host.leases.items() if expiry > now}
            if now < host.free_at:
                return Turn(wait_s=host.free_at - now)
            if len(host.leases) >= self._settings.host_concurrency:
                return Turn(wait_s=max(POLL_S, min(1, self._gap_s(host))))
            lease = next(self._numbers)
            host.leases[lease] = now + self._lease_s
            self._pause(host, self._gap_s(host))
            return Turn(lease)

    def end_turn(self, name: str, lease: int, back_off_s: float = 0) -> None:
        with self._lock:
            host = self._hosts[name]
            host.leases.pop(lease, None)
            # From the end as well, since only then is the request known to have reached the server.
            self._pause(host, max(self._gap_s(host), back_off_s))

    def robots(self, origin: str) -> tuple[RobotsFile | None, bool]:
        """The file if it is known, and whether the caller is the one to fetch it."""
        with self._lock:
            file, expiry = self._robots.get(origin, (None, -math.inf))
            if self._clock() < expiry:
                return file, False
            self._robots[origin] = None, self._clock() + self._lease_s
            return None, True

    def keep_robots(self, origin: str, file: RobotsFile, name: str, crawl_delay_s: float) -> None:
        with self._lock:
            self._robots[origin] = file, self._clock() + (ROBOTS_ERROR_KEPT_S if file.error else ROBOTS_KEPT_S)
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
        host.free_at = max(host.free_at, self._clock() + seconds)
