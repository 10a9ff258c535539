"""What every worker asks before an attempt: the spending cap, and each service's limits across the cluster."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from xpose_ray.engine.spending import Budget
from xpose_ray.evidence.search.service import Service

POLL_S = 0.05


class RateLimiter:
    """One for all workers. No method waits: the caller is told how long to."""

    def __init__(self, budget: Budget, services: Mapping[str, Service]) -> None:
        self._budget = budget
        self._services = services
        self._lock = threading.Lock()
        self._slots: dict[str, set[str]] = {name: set() for name in services}
        self._next_start: defaultdict[str, float] = defaultdict(lambda: -math.inf)
        self._waiting: defaultdict[str, set[str]] = defaultdict(set)
        self._failures_in_a_row: Counter[str] = Counter()
        self._stopped_by: str | None = None

    def enter(self, key: str, service: str, provider: str, usd: float) -> float | None:
        """0 once a slot and the price are reserved; else the seconds until asking again, or None for "not this run"."""
        limits = self._services[service]
        with self._lock:
            now = time.monotonic()
            if self._stopped_by:
                return None
            # The budget lets go of a dead worker's calls, which frees their slots.
            self._slots[service] &= self._budget.holders()
            if len(self._slots[service]) >= limits.concurrency or now < self._next_start[service]:
                # The more that wait, the less often each asks, or a large cluster would do little else.
                self._waiting[service].add(key)
                crowding = max(1, len(self._waiting[service]) / limits.concurrency)
                return max(self._next_start[service] - now, POLL_S * crowding)
            self._waiting[service].discard(key)
            if not self._budget.reserve(provider, usd, key):
                return POLL_S if self._budget.holders() else None
            self._slots[service].add(key)
            if limits.pace_per_minute:
                self._next_start[service] = now + 60 / limits.pace_per_minute
            return 0

    def leave(self, key: str, service: str, pause_s: float = 0, answered_by: str = "") -> None:
        """A service that asked one worker to wait has asked them all."""
        with self._lock:
            self._budget.release(key)
            self._failures_in_a_row.pop(answered_by, None)
            self._next_start[service] = max(self._next_start[service], time.monotonic() + pause_s)

    def micro_usd_left(self) -> int:
        return self._budget.micro_usd_left()

    def refund(self, provider: str, usd: float) -> None:
        self._budget.refund(provider, usd)

    def count_failure(self, provider: str) -> int:
        """How many of the provider's calls have failed since it last answered one."""
        with self._lock:
            self._failures_in_a_row[provider] += 1
            return self._failures_in_a_row[provider]

    def stop(self, reason: str) -> None:
        with self._lock:
            self._stopped_by = self._stopped_by or reason

    def stopped_by(self) -> str | None:
        return self._stopped_by
