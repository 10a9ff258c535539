"""Runs coroutines from code that does not, all on one loop, so that batches in different threads can share limits."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

T = TypeVar("T")

# They start only when needed. Slow name look-ups use them too, and must leave some for everything else.
BLOCKING_THREADS = 256

_starting = threading.Lock()
_interrupts: dict[object, Callable[[], object]] = {}


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(BLOCKING_THREADS))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def run_to_end(work: Coroutine[Any, Any, T], on_interrupt: Callable[[], object] | None = None) -> T:
    """Ctrl-C and `interrupt_all` cancel the work, or call `on_interrupt`. Either way, its end is waited for."""
    with _starting:
        loop = _loop(os.getpid())
    ended = threading.Event()

    async def start() -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: ended.set())
        return task

    task = asyncio.run_coroutine_threadsafe(start(), loop).result()
    _interrupts[task] = on_interrupt or partial(loop.call_soon_threadsafe, task.cancel)
    try:
        ended.wait()
    except KeyboardInterrupt:
        _interrupts[task]()
        ended.wait()
        raise
    finally:
        del _interrupts[task]
    if task.cancelled():
        raise KeyboardInterrupt
    return task.result()


def interrupt_all() -> int:
    """Does for every thread what Ctrl-C does for the main one. Returns how many were waiting for a coroutine."""
    interrupts = list(_interrupts.values())
    for interrupt in interrupts:
        interrupt()
    return len(interrupts)


async def gather(works: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but an error leaves none of them running on the shared loop."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
