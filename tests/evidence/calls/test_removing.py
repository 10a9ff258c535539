"""Removing and correcting what live searches and downloads brought."""

import pytest
from aiohttp import web

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.commands.test_removal import everything_in
from tests.helpers import article, rows, write_csv
from tests.web_server import WebServer

pytestmark = pytest.mark.slow


@pytest.fixture
def site():
    def page(request):
        text = f"Reporters at desk{request.path[1:]} say that the river rose by two metres on Thursday."
        return web.Response(body=article("News", text), content_type="text/html")

    with WebServer(page) as site:
        yield site


@pytest.fixture
def check(workspace, services, site):
    """Each post finds a page of its own, and one that they share."""
    services.results = 2
    services.link = lambda seen, rank: f"{site.url}/{'shared' if rank == 1 else len(seen.query)}"
    settings = QUICK | services.settings() | {"search.text_providers": "serper", "spending.cap_usd": 1}
    settings |= {"fetch.allow_private_addresses": True}

    def check(overrides=(), **texts):
        posts = [{"id": name, "text": text} for name, text in texts.items()]
        return xpose_ray.check(posts, workspace, overrides=settings | dict(overrides), quiet=True)

    return check


def quoted(workspace):
    return sorted((row["post_id"], row["text"].split()[2]) for row in rows("excerpts", workspace))


def test_a_post_takes_its_own_search_and_download_and_leaves_the_money(check, workspace):
    check(a="Quorvane flood", b="Dam burst")
    xpose_ray.remove("posts", "a", workspace)
    assert not any(trace in everything_in(workspace) for trace in (b"Quorvane", b"desk14"))
    assert quoted(workspace) == [("b", "desk9"), ("b", "deskshared")]
    assert xpose_ray.status(workspace)["spent_usd"] == 0.002


def test_a_downloaded_page_does_not_come_back_and_no_search_is_paid_again(check, workspace, services, site):
    check(a="Quorvane flood", b="Dam burst")
    xpose_ray.remove("pages", f"{site.url}/shared", workspace)
    xpose_ray.clean(workspace)
    check(a="Quorvane flood")
    assert not any(trace in everything_in(workspace) for trace in (b"deskshared", b"/shared"))
    assert quoted(workspace) == [("a", "desk14"), ("b", "desk9")]
    assert (len(services.searches), site.paths.count("/shared"), site.paths.count("/9")) == (2, 1, 1)


def test_the_newest_imported_copy_takes_the_place_of_a_download(check, workspace, site, tmp_path):
    check(a="Quorvane flood", b="Dam burst")
    for version in ("first", "second", "third"):
        page = [f"{site.url}/9", f"Editors at {version} sight withdrew the story."]
        xpose_ray.import_data("pages", write_csv(tmp_path / "pages.csv", ["url", "text"], page), workspace)
        check(a="Quorvane flood")
        assert quoted(workspace)[2:] == sorted([("b", version), ("b", "deskshared")])


def test_a_fact_check_that_a_search_comes_across_reaches_earlier_posts_and_can_be_removed(check, workspace, services):
    by_fact_checks = {"search.text_providers": "factcheck", "fetch.enabled": False}
    services.reply = lambda seen: web.json_response({})
    check(by_fact_checks, old="The dam burst")
    services.reply = lambda seen: None
    check(by_fact_checks, new="The dam burst again")
    assert set(rows("fact_check_matches", workspace, "post_id")) == {"old", "new"}
    xpose_ray.remove("fact-checks", rows("fact_checks", workspace, "fact_check_url"), workspace)
    check(by_fact_checks, new="The dam burst again")
    assert b"Rated False" not in everything_in(workspace) and rows("fact_check_matches", workspace) == []
