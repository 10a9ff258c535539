"""Calls an object that all workers share. On Ray each message goes to one process, so calls travel together."""

import asyncio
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
        self._waiting: list[tuple[Call, asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None

    @classmethod
    def to(cls, target: object) -> "Messenger":
        return target if isinstance(target, cls) else cls(partial(call_each, target))

    async def call(self, method: str, *arguments: Any) -> Any:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(((method, arguments), answer))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return await answer

    async def _send_all(self) -> None:
        while self._waiting:
            sent, self._waiting = self._waiting, []
            message = asyncio.get_running_loop().run_in_executor(None, self._send, [call for call, _ in sent])
            await asyncio.wait([message])
            error = message.exception()
            for place, (_, answer) in enumerate(sent):
                if answer.cancelled():
                    continue
                if error:
                    answer.set_exception(error)
                else:
                    answer.set_result(message.result()[place])
            await asyncio.sleep(self._gap_s)
