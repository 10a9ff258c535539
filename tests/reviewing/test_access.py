import pytest

from tests.helpers import rows
from tests.reviewing.newsroom import ReviewServer
from xpose_ray.reviewing.access import Access


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("rebound.example", 403), ("127.0.0.1.rebound.example", 403), ("[", 403)],
)
def test_only_its_own_names_are_answered(untouched, host, status):
    assert untouched.request("/", headers={"Host": host}).status == status


@pytest.mark.parametrize("origin", [None, "null", "https://elsewhere.example", "http://127.0.0.1:1"])
def test_another_site_cannot_review(untouched, newsroom_once, origin):
    form = {"content_id": untouched.page("/post", id="flood").forms[0].fields["content_id"], "verdict": "true"}
    assert untouched.request("/review", form, {"Origin": origin} if origin else {}, id="flood").status == 403
    assert rows("reviews", newsroom_once) == []


@pytest.mark.parametrize("path", ["/", "/nowhere", "/static/review.js"])
def test_every_answer_forbids_loading_from_elsewhere(untouched, path):
    assert untouched.request(path).headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_off_loopback_a_token_is_made(monkeypatch):
    monkeypatch.delenv("XPOSE_REVIEW_TOKEN", raising=False)
    assert [Access.when_bound_to(host).token for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    tokens = {Access.when_bound_to(host).token for host in ("0.0.0.0", "::", "", "desk.example")}
    assert len(tokens - {None}) == 4


def test_a_token_is_exchanged_for_a_cookie(newsroom_once):
    with ReviewServer(newsroom_once, XPOSE_REVIEW_TOKEN="sésame", XPOSE_REVIEW_HOSTS="desk.example") as server:
        assert server.link.endswith("/?token=s%C3%A9same")
        assert server.request("/").status == server.request("/overview", token="guess").status == 403
        entered = server.request("/", token="sésame")
        assert (entered.status, entered.headers["Location"]) == (303, "/")
        cookie = entered.headers["Set-Cookie"].partition(";")[0]
        assert server.request("/", headers={"Cookie": cookie}).status == 200
        assert server.request("/", headers={"Cookie": f"{cookie}0"}).status == 403
        assert server.request("/", headers={"Host": "desk.example"}, token="sésame").status == 303
