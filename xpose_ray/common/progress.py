"""What a person sees while a job runs: bars in a terminal, plain lines in a job's log."""

import time
from collections.abc import Callable, Iterable, Mapping

from rich import progress
from rich.console import Console

LOG_EVERY_S = 15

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
        started = logged = time.monotonic()
        # The rate is taken from the first batch on, since that one also waits for the model to load.
        first: tuple[float, int] | None = None
        interactive, done = self._console.is_terminal, 0
        self._on_progress(name, 0, total)
        if not interactive:
            self.note(f"{name}: {total:,} to do")
        columns = (
            *progress.Progress.get_default_columns(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=self._console, transient=True, disable=not interactive) as bars:
            bar = bars.add_task(name, total=total)
            for advance in advances:
                done += advance
                self._on_progress(name, done, total)
                bars.update(bar, completed=done)
                first = first or (time.monotonic(), done)
                if not interactive and first[1] < done < total and time.monotonic() - logged > LOG_EVERY_S:
                    logged = time.monotonic()
                    left_s = (logged - first[0]) * (total - done) / (done - first[1])
                    self.note(f"{name}: {done:,} of {total:,}, about {left_s:,.0f} s left")
        self.note(f"{name}: {done:,} done in {time.monotonic() - started:,.0f} s")
