"""What a person sees while a job runs: bars in a terminal, plain lines in a job's log."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

from rich import progress
from rich.console import Console

from xpose_ray.common.pace import Pace

LOG_EVERY_S = 15

# For each step, how many of its units are done and how many have been found.
Counts = Mapping[str, tuple[int, int]]

# It is given a step's name, how many of its units are done, and how many there are.
OnProgress = Callable[[str, int, int], object]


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
