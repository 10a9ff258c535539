"""What every worker asks before an attempt: the spending cap, and each service's limits across the cluster."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from xpose_ray.engine.spending import Budget
from xpose_ray.evidence.search.service import Service

POLL_S = 0.05
# Time to store a reply, after which a slot is taken to belong to a dead worker.
SLOT_GRACE_S = 60


class RateLimiter:
    """One for all workers. No method waits: the caller is told how long to."""

    def __init__(self, budget: Budget, services: Mapping[str, Service]) -> None:
        self._budget = budget
        self._services = services
        self._lock = threading.Lock()
        self._slots: dict[str, dict[str, float]] = {name: {} for name in services}
        self._next_start: defaultdict[str, float] = defaultdict(lambda: -math.inf)
        self._waiting: defaultdict[str, set[str]] = defaultdict(set)
        self._failures_in_a_row: Counter[str] = Counter()
        self._batch_of: dict[str, Sequence[str]] = {}
        self._stopped_by: str | None = None

    def begin(self, keys: Sequence[str]) -> bool:
        """Whether any of these calls was handed out before. Its worker has then died, and its slots are freed."""
        with self._lock:
            orphans = {orphan for key in keys for orphan in self._batch_of.get(key, ())}
            for slots in self._slots.values():
                for key in orphans & slots.keys():
                    del slots[key]
            self._batch_of.update(dict.fromkeys(keys, keys))
            return bool(orphans)

    def enter(self, key: str, service: str, provider: str, usd: float) -> float | None:
        """0 once a slot and the price are reserved; else the seconds until asking again, or None for "not this run"."""
        limits = self._services[service]
        with self._lock:
            now = time.monotonic()
            if self._stopped_by:
                return None
            if self._in_flight(service) >= limits.concurrency or now < self._next_start[service]:
                # The more that wait, the less often each asks, or a large cluster would do little else.
                self._waiting[service].add(key)
                crowding = max(1, len(self._waiting[service]) / limits.concurrency)
                return max(self._next_start[service] - now, POLL_S * crowding)
            self._waiting[service].discard(key)
            if not self._budget.reserve(provider, usd):
                return POLL_S if self._budget.expects_refunds() else None
            self._slots[service][key] = now + limits.timeout_s + SLOT_GRACE_S
            if limits.pace_per_minute:
                self._next_start[service] = now + 60 / limits.pace_per_minute
            return 0

    def leave(self, key: str, service: str, pause_s: float = 0) -> None:
        """A service that asked one worker to wait has asked them all."""
        with self._lock:
            self._slots[service].pop(key, None)
            self._next_start[service] = max(self._next_start[service], time.monotonic() + pause_s)

    def micro_usd_in_sight(self) -> int:
        return self._budget.micro_usd_in_sight()

    def refund(self, provider: str, usd: float) -> None:
        self._budget.refund(provider, usd)

    def count(self, provider: str, failed: bool) -> int:
        """How many of the provider's calls have failed since it last answered one."""
        with self._lock:
            self._failures_in_a_row[provider] = self._failures_in_a_row[provider] + 1 if failed else 0
            return self._failures_in_a_row[provider]

    def stop(self, reason: str) -> None:
        with self._lock:
            self._stopped_by = self._stopped_by or reason

    def stopping(self) -> tuple[str | None, int]:
        """Why the job is to stop, if it is, and how many replies are still awaited."""
        with self._lock:
            return self._stopped_by, sum(map(self._in_flight, self._slots))

    def _in_flight(self, service: str) -> int:
        now = time.monotonic()
        self._slots[service] = {key: until for key, until in self._slots[service].items() if until > now}
        return len(self._slots[service])
