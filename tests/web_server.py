"""A web server on loopback, in a thread, whose handler a test chooses."""

import asyncio
import inspect
import threading

from aiohttp import web


class WebServer:
    def __init__(self, handler, host="127.0.0.1"):
        self.handler = handler
        self.paths = []
        self._host = host

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._host, 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://{self._host}:{self.port}"

    async def _handle(self, request):
        self.paths.append(request.path)
        response = self.handler(request)
        return await response if inspect.isawaitable(response) else response
