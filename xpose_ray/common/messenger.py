"""Calls an object that all workers share. On Ray each message goes to one process, so calls travel together."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

# The name of a method, and its arguments.
Call = tuple[str, tuple[Any, ...]]


def call_each(target: object, calls: Sequence[Call]) -> list[Any]:
    return [getattr(target, method)(*arguments) for method, arguments in calls]


class Messenger:
    """For one event loop. Calls made while a message is on its way, or `gap_s` after it, go in the next, in order."""

    def __init__(self, send: Callable[[Sequence[Call]], list[Any]], gap_s: float = 0) -> None:
        self._send, self._gap_s = send, gap_s
        self._waiting: list[Call] = []
        self._sending, self._free_at = asyncio.Lock(), 0.0

    @classmethod
    def to(cls, target: object) -> "Messenger":
        return target if isinstance(target, cls) else cls(partial(call_each, target))

    async def call(self, method: str, *arguments: Any) -> Any:
        if not (place := len(self._waiting)):
            self._answers = asyncio.create_task(self._send_waiting())
        self._waiting.append((method, arguments))
        # A caller that is cancelled must not take the others' message with it.
        return (await asyncio.shield(self._answers))[place]

    async def _send_waiting(self) -> list[Any]:
        async with self._sending:
            await asyncio.sleep(self._free_at - time.monotonic())
            calls, self._waiting = self._waiting, []
            try:
                return await asyncio.to_thread(self._send, calls)
            finally:
                self._free_at = time.monotonic() + self._gap_s
