"""Serves an aiohttp application on loopback from a thread of the benchmark, which is none of a build's processes."""

import asyncio
import threading
from collections.abc import Sequence

from aiohttp import web

BACKLOG = 1024


def serve(app: web.Application, hosts: Sequence[str] = ("127.0.0.1",)) -> list[str]:
    """Returns the URL at each host. The server ends with the process."""

    async def listen() -> list[str]:
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        for host in hosts:
            await web.TCPSite(runner, host, 0, backlog=BACKLOG).start()
        return [f"http://{host}:{port}" for host, port in runner.addresses]

    loop = asyncio.new_event_loop()
    urls = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return urls
