"""The servers behind `half-built/`, for the script that made it and for the test that finishes it."""

import os
import re
import socket
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from aiohttp import web

from tests.evidence.calls.services import KEY, FakeServices
from tests.helpers import article, picture
from tests.vlm.chat_server import ChatServer
from tests.web_server import WebServer

# A page's address is stored and a server's port changes, so the pages have a name that leads to today's server.
SITE = "news.example"
CHAT_KEY_VARIABLE = "XPOSE_TEST_CHAT_KEY"
STORIES = {
    "text/1": "The new Marrowby Bridge opened to traffic today. The Tarn dam has not burst, its engineers said.",
    "text/2": "Port Quillon is dry and the Tarn dam is intact. A tram ticket in Vellmark will still cost four crowns.",
    "reverse/1": "This picture was taken in 2019, long before the Marrowby Bridge, the Tarn dam or the Vellmark tram.",
}


def _link(seen, rank):
    """Both results of a search by image are the same page."""
    return f"http://{SITE}/{seen.slug}/{seen.kind}/{rank if seen.kind == 'text' else 1}"


def _page(request):
    if request.path.endswith(".jpg"):
        return web.Response(body=picture(), content_type="image/jpeg")
    if story := STORIES.get(request.path.split("/", 2)[-1]):
        body = article("News", story, f"This story is filed under {request.path}.")
        return web.Response(body=body, content_type="text/html")
    return web.Response(status=404)


@contextmanager
def live_services():
    """Gives the `search`, `site` and `chat` servers, and the settings that hold their `addresses`."""
    resolve = socket.getaddrinfo

    def to_the_site(host, port, *arguments, **options):
        host, port = ("127.0.0.1", site.port) if host == SITE else (host, port)
        return resolve(host, port, *arguments, **options)

    with (
        WebServer(_page) as site,
        FakeServices(_link, results=2) as search,
        ChatServer(key=KEY) as chat,
        patch.object(socket, "getaddrinfo", to_the_site),
        patch.dict(os.environ, search.environment() | {CHAT_KEY_VARIABLE: KEY}),
    ):
        addresses = search.settings() | {f"{stage}.vlm.base_url": chat.base_url for stage in ("claims", "excerpts")}
        yield SimpleNamespace(search=search, site=site, chat=chat, addresses=addresses)


def subject(seen):
    """The step, post and page of a request to the model, which a reworded prompt would not change."""
    return [seen.step, seen.tagged("post"), "".join(re.findall(r"filed under (/[\w/]+)", seen.text))]
