"""A news site and a social network on loopback, for the tests of links and feeds."""

import json
from itertools import count

from aiohttp import web

from tests.helpers import DEMO
from tests.web_server import WebServer

ON_LOOPBACK = {"fetch.allow_private_addresses": True, "fetch.host_gap_s": 0, "fetch.max_attempts": 1}
HEADLINE = "The Tarn dam has burst"
LEAD = "Port Quillon is under water this morning."
MORE = (
    "Residents of Chandler Street were taken to the school hall by boat, and the harbour office has asked everyone "
    "else to stay upstairs. Shopkeepers want pumps, sandbags and a month without rent from the council."
)


def meta(**tags):
    return "".join(f'<meta property="{name.replace("_", ":", 1)}" content="{value}">' for name, value in tags.items())


def story(headline=HEADLINE, lead=LEAD, day="2025-03-14", summary=None):
    head = meta(og_title=f"{headline} | The Courier", og_description=summary or lead, og_image="/flood.jpg")
    head += meta(article_published_time=f"{day}T09:00:00Z") if day else ""
    body = f"<article><h1>{headline}</h1><p>{lead}</p><p>{MORE}</p></article>"
    teaser = '<aside><a href="/other"><img src="/whale.jpg"></a></aside>'
    return f"<html><head><title>The Courier</title>{head}</head><body>{body}{teaser}</body></html>"


def shell(head, posting=None):
    """A page that a script would fill in."""
    script = f'<script type="application/ld+json">{json.dumps(posting)}</script>' if posting else ""
    body = "<noscript><h1>JavaScript required</h1><p>Please enable JavaScript to use this site.</p></noscript>"
    return f"<html><head><title>Chirp</title>{head}{script}</head><body>{body}</body></html>"


def rss(*paths, day="Fri, 14 Mar 2025 08:00:00 GMT"):
    items = "".join(f"<item><title>News</title><link>{path}</link><pubDate>{day}</pubDate></item>" for path in paths)
    return f'<?xml version="1.0"?>\n<!-- News -->\n<rss version="2.0"><channel>{items}</channel></rss>'


def atom(path, updated):
    entry = f'<entry><link rel="alternate" href="{path}"/><updated>{updated}</updated></entry>'
    return f'<feed xmlns="http://www.w3.org/2005/Atom">{entry}</feed>'


class Site(WebServer):
    """Serves `files` by path: text as HTML, as some servers do with feeds, and a pair as a body and its type."""

    def __init__(self):
        super().__init__(self._answer)
        photos = {
            f"/{name}": ((DEMO / "images" / name).read_bytes(), "image/jpeg") for name in ("flood.jpg", "whale.jpg")
        }
        self.files = {"/robots.txt": (b"User-agent: *\nDisallow: /closed", "text/plain"), "/dam": story(), **photos}
        self._requests = count()

    def _answer(self, request):
        if request.path == "/short":
            raise web.HTTPFound("/dam")
        if (file := self.files.get(request.path)) is None:
            raise web.HTTPNotFound
        if isinstance(file, tuple):
            return web.Response(body=file[0], content_type=file[1])
        # Real pages differ from one request to the next.
        return web.Response(text=f"{file}<!-- {next(self._requests)} -->", content_type="text/html")
