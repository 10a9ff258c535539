"""Runs a coroutine from code that does not."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T], on_interrupt: Callable[[], object] | None = None) -> T:
    """In another thread, since a notebook's own already runs a loop. Ctrl-C cancels it, or calls `on_interrupt`."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        except KeyboardInterrupt:
            on_interrupt() if on_interrupt else loop.call_soon_threadsafe(task.cancel)
            raise
