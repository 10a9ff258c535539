"""What a person sees while a job runs: bars in a terminal, plain lines in a job's log."""

import math
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

from rich import progress
from rich.console import Console

LEAST_WATCHED_S = 20
# The earlier and the later half of the work so far must have gone this nearly alike.
AGREEMENT = 0.7
MOST_SAMPLES = 1000

LOG_EVERY_S = 15

# For each step, how many of its units are done and how many have been found.
Counts = Mapping[str, tuple[int, int]]

# It is given a step's name, how many of its units are done, and how many there are.
OnProgress = Callable[[str, int, int], object]


class Pace:
    """How fast work goes. It counts from the first finished work, since that also waited for processes and models."""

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


class Progress:
    def __init__(self, quiet: bool = False, on_progress: OnProgress | None = None) -> None:
        self.quiet, self._on_progress = quiet, on_progress or (lambda name, done, total: None)
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        """Tune pickles its callbacks, and a console cannot be."""
        return Progress, (self.quiet,)

    def note(self, text: str) -> None:
        self._console.print(text)

    def plan(self, title: str, steps: Mapping[str, str]) -> None:
        self._console.print(title, style="bold")
        for name, summary in steps.items():
            self.note(f"  {name:<{max(map(len, steps))}}  {summary}")

    def follow(self, name: str, total: int, advances: Iterable[int]) -> None:
        """Consumes `advances`, each a number of units just finished."""
        with self.watching(name, total) as show:
            for done in accumulate(advances):
                show(done, {})

    @contextmanager
    def watching(self, name: str, total: int) -> Iterator[Callable[[int, Counts], None]]:
        """Yields a function that takes how many of `total` are done, and the counts of the steps that they go through.

        Only `name` gets an estimate, since a step does not know how much more work will reach it.
        """
        started = logged = time.monotonic()
        interactive, paces = self._console.is_terminal, defaultdict[str, Pace](Pace)
        shown: dict[str, tuple[int, int]] = {}
        columns = ("{task.description}", progress.BarColumn(), "{task.fields[state]}")
        bars = progress.Progress(*columns, console=self._console, transient=True, disable=not interactive)
        bar_of: dict[str, progress.TaskID] = {}

        def show(finished: int, steps: Counts) -> None:
            nonlocal logged
            now, states = time.monotonic(), {}
            for step, (done, found) in {name: (finished, total), **steps}.items():
                if shown.get(step) != (done, found):
                    shown[step] = done, found
                    paces[step].observe(now, done)
                    self._on_progress(step, done, found)
                states[step] = _state(done, found, paces[step], now, step == name)
                if step not in bar_of:
                    bar_of[step] = bars.add_task(step, state="")
                bars.update(bar_of[step], completed=done, total=found, state=states[step])
            # A long job's log gets fewer lines as it goes on.
            if not interactive and finished < total and now - logged > max(LOG_EVERY_S, (now - started) / 20):
                logged = now
                self.note("; ".join(f"{step}: {state}" for step, state in states.items()))

        if not interactive:
            self.note(f"{name}: {total:,} to do")
        with bars:
            show(0, {})
            yield show
        self.note(f"{name}: {shown[name][0]:,} done in {time.monotonic() - started:,.0f} s")


def _state(done: int, total: int, pace: Pace, now: float, estimates: bool) -> str:
    parts = [f"{done:,} of {total:,}"]
    if done < total and (rate := pace.per_second(now)):
        parts.append(f"{rate:,.1f} a second" if rate >= 1 else f"{60 * rate:.1f} a minute")
    if estimates and (left_s := pace.seconds_left(now, total)):
        minutes = math.ceil(left_s / 60)
        parts.append(f"about {minutes} min left" if minutes < 120 else f"about {minutes / 60:,.0f} h left")
    return ", ".join(parts)
