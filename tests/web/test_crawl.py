import asyncio
import gzip
import socket
import time
import zlib
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise

import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver
from yarl import URL

from tests.web_server import WebServer
from xpose_ray.common.messenger import Messenger, call_each
from xpose_ray.common.retries import retry_after_s
from xpose_ray.web import download
from xpose_ray.web.crawl.crawler import Crawler
from xpose_ray.web.crawl.hosts import Hosts, RobotsFile, Rules
from xpose_ray.web.credibility import SourceFilter
from xpose_ray.web.download import download_each, open_session
from xpose_ray.web.settings import FetchSettings

QUICK = {"allow_private_addresses": True, "host_gap_s": 0, "retry_wait_s": 0.01}


class StubResolver(AbstractResolver):
    """Every name is the one loopback address."""

    def __init__(self, address="127.0.0.1"):
        self._address = address

    async def resolve(self, host, port=0, family=socket.AF_INET):
        family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
        return [{"hostname": host, "host": self._address, "port": port, "family": family, "proto": 0, "flags": 0}]

    async def close(self):
        pass


def crawl(*batches, address="127.0.0.1", **overrides):
    """Each batch has a crawler of its own, as on separate actors."""
    settings = FetchSettings(**QUICK | overrides)
    hosts = Hosts(settings)

    async def actor(urls):
        async with open_session(settings, StubResolver(address)) as session:
            crawler = Crawler(session, settings, hosts, SourceFilter(True, []).reason)
            return await asyncio.gather(*map(crawler.fetch, urls))

    async def run():
        return [got for batch in await asyncio.gather(*map(actor, batches)) for got in batch]

    return asyncio.run(run())


def endings(downloads):
    return [got.error.reason if got.error else got.excluded or "ok" for got in downloads]


def page():
    return web.Response(text="<p>Hello</p>", content_type="text/html")


def reply(status, **headers):
    return web.Response(status=status, headers={name.replace("_", "-"): value for name, value in headers.items()})


class Site(WebServer):
    def __init__(self, answer=lambda request: page(), robots="", host="127.0.0.1"):
        self.times = []

        def handle(request):
            self.times.append(time.monotonic())
            if request.path != "/robots.txt":
                return answer(request)
            return robots() if callable(robots) else web.Response(text=robots)

        super().__init__(handle, host)

    @property
    def gaps(self):
        return [later - earlier for earlier, later in pairwise(self.times)]


def test_the_gap_holds_across_crawlers_and_for_redirects_from_other_hosts():
    with Site() as target, Site(lambda r: reply(302, Location=f"{target.url}{r.path}"), host="127.0.0.2") as short:
        batches = [[f"{server.url}/{n}" for n in range(3)] for server in (target, short, target)]
        assert endings(crawl(*batches, host_gap_s=0.05)) == ["ok"] * 9
    assert target.paths.count("/robots.txt") == 1
    assert min(target.gaps) >= 0.05


def test_requests_in_flight_are_limited():
    busy, seen = set(), []

    async def slow(request):
        busy.add(request.path)
        seen.append(len(busy))
        await asyncio.sleep(0.15)
        busy.remove(request.path)
        return page()

    with Site(slow) as site:
        crawl(*([f"{site.url}/{n}{m}" for n in range(3)] for m in range(3)), host_concurrency=2)
    assert max(seen) == 2


def test_a_crawl_delay_is_kept_and_holds_up_no_other_host():
    with Site(robots="User-agent: *\nCrawl-delay: 0.4") as slow, Site(host="127.0.0.2") as fast:
        crawl([f"{site.url}/{n}" for site in (slow, fast) for n in range(3)], concurrency=1)
    assert min(slow.gaps) >= 0.4
    assert fast.times[-1] < slow.times[2]


def test_a_dead_actors_permit_and_its_hold_on_robots_expire(monkeypatch):
    now = 0
    monkeypatch.setattr("xpose_ray.web.crawl.hosts.monotonic", lambda: now)
    hosts = Hosts(FetchSettings(timeout_s=30))
    assert hosts.ask_permit("a")[0] is not None
    assert hosts.robots("http://a") == (None, True)
    now = 30
    assert hosts.ask_permit("a")[0] is None
    assert hosts.robots("http://a") == (None, False)
    now = 40
    assert hosts.ask_permit("a")[0] is not None
    assert hosts.robots("http://a") == (None, True)
    hosts.keep_robots("http://a", RobotsFile(), "a", 0)
    assert hosts.robots("http://a") == (RobotsFile(), False)
    now += 24 * 3600
    assert hosts.robots("http://a") == (None, True)


@pytest.mark.parametrize(
    ("robots", "ending"),
    [
        ("User-agent: *\nDisallow: /a", "robots_disallowed"),
        ("\ufeffUser-agent: *\nDisallow: /*b$", "robots_disallowed"),
        ("User-agent: *\nDisallow: /a\nAllow: /a/b", "ok"),
        ("User-agent: *\nDisallow: /\n\nUser-agent: XPOSE-ray\nDisallow: /c", "ok"),
        pytest.param(
            "User-agent: *\n" + "# x\n" * 127_000 + "Disallow: /a\n" + "# x\n" * 9000, "robots_disallowed", id="long"
        ),
        (lambda: reply(403), "ok"),
        (lambda: reply(302, Location="/robots.txt"), "ok"),
        (lambda: reply(500), "robots_unreachable"),
    ],
)
def test_robots_txt(robots, ending):
    with Site(robots=robots) as site:
        (got,) = crawl([f"{site.url}/a/b"])
    assert endings([got]) == [ending]
    assert ("/a/b" in site.paths) == (ending == "ok")
    assert bool(got.error and got.error.retryable) == (ending == "robots_unreachable")


def test_robots_txt_is_followed_to_another_host_and_binds_redirects():
    with (
        Site(robots="User-agent: *\nDisallow: /private", host="127.0.0.2") as other,
        Site(lambda r: reply(301, Location="/private"), lambda: reply(301, Location=f"{other.url}/robots.txt")) as site,
    ):
        assert endings(crawl([f"{site.url}/a"])) == ["robots_disallowed"]
    assert "/private" not in site.paths


def test_retry_after_pauses_the_whole_host():
    answers = [reply(429, Retry_After="1")]
    with Site(lambda request: answers.pop() if answers else page()) as site:
        assert endings(crawl([f"{site.url}/a"], [f"{site.url}/b"])) == ["ok", "ok"]
    assert site.gaps[1] >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    in_a_minute = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    assert retry_after_s(in_a_minute) == pytest.approx(60, abs=5)
    assert [retry_after_s(text) for text in ("", "soon", "-1", "nan")] == [0] * 4


@pytest.mark.parametrize(
    ("robots", "answer", "first"),
    [("", lambda r: reply(429, Retry_After="86400"), "http_429"), ("User-agent: *\nCrawl-delay: 9999", None, "ok")],
)
def test_a_very_long_pause_leaves_the_host_to_the_next_run(robots, answer, first):
    with Site(answer or (lambda request: page()), robots) as site:
        downloads = crawl([f"{site.url}/{n}" for n in range(3)])
    assert endings(downloads) == [first, "host_deferred", "host_deferred"]
    assert all(got.error.retryable for got in downloads if got.error)
    assert site.paths == ["/robots.txt", "/0"]


def test_a_batch_waits_only_so_long():
    with Site() as site:
        assert endings(crawl([f"{site.url}/a"], host_gap_s=30, queue_timeout_s=0.3)) == ["host_deferred"]


def test_only_passing_faults_are_retried_and_only_so_often():
    with Site(lambda request: reply(int(request.path[1:]))) as site:
        assert endings(crawl([f"{site.url}/502", f"{site.url}/404"])) == ["http_502", "http_404"]
    assert (site.paths.count("/502"), site.paths.count("/404")) == (3, 1)


def test_caps_on_size_time_redirects_and_scheme():
    async def answer(request):
        html = {"Content-Type": "text/html"}
        if request.path == "/drip":
            await (response := web.StreamResponse(headers=html)).prepare(request)
            while True:
                await response.write(b".")
                await asyncio.sleep(0.05)
        return {
            "/large": web.Response(body=b"x" * 2**18, headers=html),
            "/packed": web.Response(body=gzip.compress(b"x" * 2**20), headers=html | {"Content-Encoding": "gzip"}),
            "/loop": reply(302, Location="/loop"),
            "/ftp": reply(302, Location="ftp://127.0.0.1/a"),
        }[request.path]

    with Site(answer) as site:
        urls = [f"{site.url}/{name}" for name in ("large", "packed", "drip", "loop", "ftp")]
        downloads = crawl([*urls, "file:///a", "http://[a", "/a"], max_page_mib=0.1, timeout_s=1, max_attempts=1)
    assert endings(downloads) == ["too_large", "too_large", "timeout", "too_many_redirects", *["bad_url"] * 4]
    assert site.paths.count("/loop") == 6


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def test_a_name_that_resolves_to_loopback_is_refused(address):
    with Site() as site:
        urls = [f"http://news.example:{site.port}/a", f"{site.url}/a"]
        assert endings(crawl(urls, address=address, allow_private_addresses=False)) == ["private_address"] * 2
    assert site.paths == []


def test_a_redirect_to_a_private_address_is_refused(monkeypatch):
    monkeypatch.setattr(download, "is_public", lambda host: host == "127.0.0.2")
    with Site() as inner, Site(lambda r: reply(302, Location=f"{inner.url}/a"), host="127.0.0.2") as outer:
        assert endings(crawl([f"{outer.url}/a"], allow_private_addresses=False)) == ["private_address"]
        assert endings(asyncio.run(download_each([f"{outer.url}/a"], FetchSettings(), lambda got: got))) == [
            "private_address"
        ]
    assert (outer.paths.count("/a"), inner.paths) == (2, [])


def test_which_addresses_are_public():
    """Only the text is looked at; nothing connects."""
    private = "0.0.0.0 10.0.0.1 100.64.0.1 169.254.0.1 224.0.0.1 :: ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::7f00:1"
    private += " 2002:7f00:1:: 2001::1 fe80::1%lo fec0::1 fd00::1 ff0e::1"
    assert list(filter(download.is_public, private.split())) == []
    assert all(map(download.is_public, ["93.184.216.34", "::ffff:93.184.216.34", "64:ff9b::5db8:d822", "2606::1"]))


def test_result_links_are_resolved_whatever_their_hosts_robots_txt_says():
    def answer(request):
        return reply(302, Location=f"http://{request.query['url']}:{links.port}/a") if request.query else page()

    with Site(answer, "User-agent: *\nDisallow: /goto\nDisallow: /url") as links:
        google, news = (f"http://{host}:{links.port}" for host in ("www.google.com", "news.example"))
        urls = [f"{google}/goto?url=news.example", f"{google}/goto?url=m.x.com", f"{google}/url?q={news}/b"]
        downloads = crawl([*urls, f"{google}/goto", f"{news}/goto"])
    assert endings(downloads) == ["ok", "social_platform", "ok", "unresolved_link", "robots_disallowed"]
    assert [got.final_url for got in downloads[:3]] == [f"{news}/a", f"http://m.x.com:{links.port}/a", f"{news}/b"]
    assert (links.paths.count("/a"), links.paths.count("/url")) == (1, 0)


def test_a_users_own_urls_need_no_robots_txt():
    with Site(lambda r: page() if r.path == "/b" else reply(302, Location="/b"), "User-agent: *\nDisallow: /") as site:
        (got,) = asyncio.run(
            download_each([f"{site.url}/a"], FetchSettings(allow_private_addresses=True), lambda got: got)
        )
    assert (got.body, site.paths) == (b"<p>Hello</p>", ["/a", "/b"])


def test_calls_made_together_share_a_message_and_its_fault():
    messages, hosts = [], Hosts(FetchSettings())

    def send(calls):
        messages.append(len(calls))
        return call_each(hosts, calls)

    async def run():
        client = Messenger(send)
        answers = await asyncio.gather(*(client.call("ask_permit", name) for name in "aab"))
        return answers, await asyncio.gather(client.call("robots", "a"), client.call("absent"), return_exceptions=True)

    answers, faults = asyncio.run(run())
    assert [permit for permit, _ in answers] == [0, None, 1]
    assert [type(fault) for fault in faults] == [AttributeError] * 2
    assert messages == [3, 2]


def test_a_cancelled_caller_harms_no_other_and_later_calls_wait_for_the_gap():
    sent_at = []

    def send(calls):
        sent_at.append(time.monotonic())
        time.sleep(0.05)
        return call_each("abc", calls)

    async def run():
        client = Messenger(send, gap_s=0.2)
        cancelled, first = (asyncio.create_task(client.call("index", letter)) for letter in "ab")
        while not sent_at:
            await asyncio.sleep(0.001)
        cancelled.cancel()
        return await asyncio.gather(first, client.call("index", "c"), client.call("index", "a"))

    assert asyncio.run(run()) == [1, 2, 0]
    earlier, later = sent_at
    assert later - earlier >= 0.24


def refreshing(content, body="", wrapper="{}"):
    tag = wrapper.format(f'<META content="{content}" HTTP-EQUIV=Refresh>')
    return web.Response(text=f"<html><head>{tag}</head><body>{body}</body></html>", content_type="text/html")


def test_a_refresh_is_a_redirect_unless_the_page_is_there_to_be_read():
    story = "<p>The harbour is open again.</p>" * 20
    answers = {
        "/now": refreshing("0;URL='story'", story),
        "/soon": refreshing("5; /story", "Moved", "<noscript>{}</noscript>"),
        "/header": web.Response(content_type="text/html", headers={"Refresh": "0; url=/story"}),
        "/later": refreshing("5; url=/story", story),
        "/scripts": refreshing("0; url=/story", story, "<noscript>{}</noscript>"),
        "/comment": refreshing("0; url=/story", wrapper="<!--{}-->"),
        "/itself": refreshing("0; url=/itself"),
        "/app": refreshing("0; url=reader://story"),
    }
    with Site(lambda request: answers[request.path] if request.path in answers else page()) as site:
        ends = [got.final_url.removeprefix(site.url) for got in crawl([site.url + path for path in answers])]
    assert ends == ["/story"] * 3 + list(answers)[3:]


def test_a_refresh_is_bound_by_robots_txt_the_gap_and_the_address_guard(monkeypatch):
    monkeypatch.setattr(download, "is_public", lambda host: host == "127.0.0.1")
    with Site(host="127.0.0.2") as inner:
        targets = {"/a": "/closed", "/b": f"{inner.url}/a", "/c": "/d", "/d": "/c"}
        with Site(lambda asked: refreshing(f"0;url={targets[asked.path]}"), "User-agent: *\nDisallow: /closed") as site:
            got = crawl(
                [site.url + path for path in ("/a", "/b", "/c")], allow_private_addresses=False, host_gap_s=0.02
            )
    assert endings(got) == ["robots_disallowed", "private_address", "too_many_redirects"]
    assert got[2].final_url == f"{site.url}/c"
    assert inner.paths == []
    assert min(site.gaps) >= 0.02


@pytest.mark.parametrize("host", ["127.0.0.1", "paper.example"])
def test_a_cookie_lives_for_one_chain_of_redirects(host):
    def answer(request):
        if request.path == "/gate":
            return reply(302, Location=request.query["to"], Set_Cookie=f"pass={request.query['to']}; Path=/")
        seen.append(request.headers.get("Cookie"))
        return page() if request.cookies else reply(302, Location=f"/gate?to={request.path}")

    seen = []
    with Site(answer) as site:
        assert endings(crawl([f"http://{host}:{site.port}/{name}" for name in "ab"])) == ["ok", "ok"]
    assert sorted(seen, key=str) == [None, None, "pass=/a", "pass=/b"]


@pytest.mark.parametrize(("agent", "is_allowed"), [("xpose", False), ("X", False), ("Xpose-Ray", True)])
def test_only_a_group_for_our_whole_name_overrides_the_one_for_all(agent, is_allowed):
    text = f"User-agent: {agent}\nAllow: /\n\nUser-agent: *\nDisallow: /\n"
    assert (Rules(RobotsFile(zlib.compress(text.encode()))).refusal(URL("http://a.example/b")) is None) == is_allowed
