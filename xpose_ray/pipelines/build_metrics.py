"""A build's counts and rates as Ray metrics, which the driver's node exports for Prometheus."""

import time
from collections import defaultdict

from ray.util.metrics import Counter, Gauge

from xpose_ray.common.pace import Pace
from xpose_ray.common.progress import Counts


class BuildMetrics:
    """Follows the counts of one coordinator. The gauges return to 0 on leaving, since the driver may live on."""

    def __init__(self) -> None:
        self._posts = Counter("xpose_build_posts", "Posts that have been through every stage.")
        self._units = Counter("xpose_build_units", "Units of work that are done.", ("stage",))
        self._open = Gauge("xpose_build_open_units", "Units of work that are begun and not done.", ("stage",))
        self._rate = Gauge("xpose_build_units_per_second", "The mean rate since the stage's first unit.", ("stage",))
        self._done, self._paces = defaultdict[str, int](int), defaultdict[str, Pace](Pace)

    def __enter__(self) -> "BuildMetrics":
        return self

    def __exit__(self, *_: object) -> None:
        for stage in self._done:
            self._open.set(0, {"stage": stage})
            self._rate.set(0, {"stage": stage})

    def record(self, counts: Counts, new_posts: int = 0) -> None:
        now = time.monotonic()
        if new_posts:
            self._posts.inc(new_posts)
        for stage, (done, found) in counts.items():
            tags, pace = {"stage": stage}, self._paces[stage]
            if new_units := done - self._done[stage]:
                self._units.inc(new_units, tags)
            self._done[stage] = done
            pace.observe(now, done)
            self._open.set(found - done, tags)
            self._rate.set(pace.per_second(now) or 0, tags)
