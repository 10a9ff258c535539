"""Calls `Hosts` from an event loop. On Ray each call is a message to one process, so calls travel together."""

import asyncio
from typing import Any

from xpose_ray.web.crawl.hosts import Call, Hosts


class HostsClient:
    """`hosts` may be a blocking proxy. Calls made while one message is on its way go in the next, in order."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._waiting: list[tuple[Call, asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None

    async def call(self, method: str, *arguments: Any) -> Any:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(((method, arguments), answer))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())
        return await answer

    async def _send(self) -> None:
        while self._waiting:
            sent, self._waiting = self._waiting, []
            message = asyncio.get_running_loop().run_in_executor(None, self._hosts.call_each, [c for c, _ in sent])
            await asyncio.wait([message])
            error = message.exception()
            for place, (_, answer) in enumerate(sent):
                if answer.cancelled():
                    continue
                if error:
                    answer.set_exception(error)
                else:
                    answer.set_result(message.result()[place])
