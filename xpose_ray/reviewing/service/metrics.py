"""The server's counts and times, in Prometheus's text format."""

import time

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from xpose_ray.reviewing.service.room import Room

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# A page takes milliseconds, and a check that has to load the models can take minutes.
BUCKETS_S = (0.01, 0.05, 0.25, 1, 2, 4, 8, 15, 30, 60, 180)


class Metrics:
    def __init__(self, room: Room) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("xpose_waiting_posts", "Posts that wait for a check.", registry=registry).set_function(lambda: room.posts)
        self.checked_posts = Counter("xpose_checked_posts", "Posts that have been checked.", registry=registry)
        self._requests = Histogram(
            "xpose_request_seconds", "Time to answer.", ["route", "status"], registry=registry, buckets=BUCKETS_S
        )

    @web.middleware
    async def measure(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started, status = time.monotonic(), 500
        try:
            response = await handler(request)
            status = response.status
            return response
        except web.HTTPException as answer:
            status = answer.status
            raise
        finally:
            # The route's pattern stands for the path, which can hold a post's id or anything that a stranger sends.
            resource = request.match_info.route.resource
            route = resource.canonical if resource else "unknown"
            self._requests.labels(route, status).observe(time.monotonic() - started)

    async def show(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE})
