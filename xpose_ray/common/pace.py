"""How fast work is going, and how long the rest will take once that can be known."""

from bisect import bisect_right

LEAST_WATCHED_S = 20
# The earlier and the later half of the work so far must have gone this nearly alike.
AGREEMENT = 0.7
MOST_SAMPLES = 1000


class Pace:
    """It counts from the first finished work, since that also waited for processes and models."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, int]] = []

    def observe(self, now: float, done: int) -> None:
        if done > (self._samples[-1][1] if self._samples else 0):
            self._samples.append((now, done))
            if len(self._samples) > MOST_SAMPLES:
                del self._samples[1:-1:2]

    def per_second(self, now: float) -> float | None:
        if len(self._samples) < 2:
            return None
        (began, first), (_, done) = self._samples[0], self._samples[-1]
        return (done - first) / (now - began) if now > began else None

    def seconds_left(self, now: float, total: int) -> float | None:
        if len(self._samples) < 5 or now - self._samples[0][0] < LEAST_WATCHED_S:
            return None
        (began, first), (_, done) = self._samples[0], self._samples[-1]
        half_s = (now - began) / 2
        _, at_half = self._samples[bisect_right(self._samples, began + half_s, key=lambda sample: sample[0]) - 1]
        slower, faster = sorted([at_half - first, done - at_half])
        return (total - done) * half_s / slower if slower >= AGREEMENT * faster else None
