import pytest

from tests.helpers import rows
from tests.reviewing.newsroom import ReviewServer
from xpose_ray.reviewing.access import Access

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 303), ("[::1]:9", 303), ("rebound.example", 403), ("127.0.0.1.rebound.example", 403), ("[", 403)],
)
def test_only_its_own_names_are_answered(untouched, host, status):
    token = untouched.link.partition("?token=")[2]
    assert untouched.request("/", headers={"Host": host}, token=token).status == status


@pytest.mark.parametrize("origin", [None, "null", "https://elsewhere.example", "http://127.0.0.1:1"])
def test_another_site_cannot_review(untouched, newsroom_once, origin):
    form = untouched.shown("flood") | {"verdict": "true"}
    assert untouched.request("/review", form, {"Origin": origin} if origin else {}, id="flood").status == 403
    assert rows("reviews", newsroom_once) == []


@pytest.mark.parametrize("path", ["/", "/nowhere", "/static/review.js"])
def test_every_answer_forbids_loading_from_elsewhere(untouched, path):
    assert untouched.request(path).headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_each_server_makes_its_own_token(monkeypatch):
    monkeypatch.setenv("XPOSE_REVIEW_TOKEN", "")
    tokens = {Access.when_bound_to(host).token for host in ("127.0.0.1", "127.0.0.1", "::1", "localhost", "0.0.0.0")}
    assert len(tokens) == 5
    assert min(map(len, tokens)) >= 32


@pytest.mark.parametrize("path", ["/", "/post", "/overview", "/review", "/report", "/plot", "/image/0/small"])
def test_loopback_needs_the_token(untouched, path):
    form = untouched.shown("flood") | {"verdict": "true"} if path in ("/review", "/report") else None
    assert untouched.request(path, form, {"Cookie": "", "Origin": untouched.origin}, id="flood").status == 403


def test_two_servers_on_one_host_keep_their_cookies_apart(untouched, server):
    both = {"Cookie": f"{untouched.cookie}; {server.cookie}"}
    assert untouched.request("/", headers=both).status == server.request("/", headers=both).status == 200
    assert server.request("/", headers={"Cookie": untouched.cookie}).status == 403


def test_a_token_is_exchanged_for_a_cookie(newsroom_once):
    with ReviewServer(newsroom_once, XPOSE_REVIEW_TOKEN="sésame", XPOSE_REVIEW_HOSTS="desk.example") as server:
        assert server.link.endswith("/?token=s%C3%A9same")
        server.cookie = ""
        assert server.request("/").status == server.request("/overview", token="guess").status == 403
        entered = server.request("/", token="sésame")
        assert (entered.status, entered.headers["Location"]) == (303, "/")
        cookie = entered.headers["Set-Cookie"].partition(";")[0]
        assert server.request("/", headers={"Cookie": cookie}).status == 200
        assert server.request("/", headers={"Cookie": f"{cookie}0"}).status == 403
        assert server.request("/", headers={"Host": "desk.example"}, token="sésame").status == 303
