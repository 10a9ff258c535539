"""`check` of a link, and `check` with no library."""

import json

import pytest

import xpose_ray
from tests.commands.check.shared import DAM, QUICK, WHALE
from tests.evidence.calls.services import FakeServices
from tests.helpers import DEMO, NO_FINDINGS, as_options, rows, xpose
from tests.sites import HEADLINE, LEAD, ON_LOOPBACK, Site, meta, shell
from xpose_ray.commands.check.evidence_sources import with_web
from xpose_ray.errors import InputError, SetupError
from xpose_ray.evidence.stages import open_workspace

SETTINGS = QUICK | NO_FINDINGS | ON_LOOPBACK


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_the_command_checks_an_article_which_is_no_evidence_for_itself(site, library, tmp_path):
    xpose_ray.import_data("pages", f"{site.url}/dam", library, overrides=ON_LOOPBACK)
    typed = {"text": f"{HEADLINE}\n{LEAD}", "images": DEMO / "images/flood.jpg", "posted_at": "2025-03-14T09:00:00Z"}
    xpose_ray.check(workspace=library, **typed, overrides=SETTINGS, quiet=True)
    done = xpose("check", f"{site.url}/short", "-w", library, "--json", *as_options(SETTINGS))
    (post,) = json.loads(done.stdout)["posts"]
    assert post["text"] == f"{HEADLINE}\n{LEAD}"
    sources = {quote["source"] for quote in post["excerpts"]}
    assert "https://water.ostrevia.example/notices/tarn-dam" in sources and f"{site.url}/dam" not in sources
    assert "earlier_image" in [fact["kind"] for fact in post["facts"]]

    xpose_ray.export("posts", tmp_path / "posts.parquet", library)
    xpose_ray.import_data("posts", tmp_path / "posts.parquet", tmp_path / "copy", overrides=ON_LOOPBACK)
    assert rows("posts", tmp_path / "copy", "link") == [None, f"{site.url}/dam"]
    assert list(xpose_ray.remove("posts", f"{site.url}/dam", library).items) == [post["post_id"]]


def test_an_image_by_its_address_is_the_same_post_either_way(site, library):
    url = f"{site.url}/flood.jpg"
    for asked in ({"posts": url}, {"images": url}):
        (post,) = xpose_ray.check(workspace=library, **asked, overrides=SETTINGS, quiet=True).posts
        assert "first_image" in [fact["kind"] for fact in post["facts"]]
    assert len(rows("posts", library)) == 1


def test_a_photo_that_robots_txt_forbids_is_a_problem_of_the_post(site, check):
    site.files["/mira/7"] = shell(meta(og_description=WHALE, og_image="/closed/1.jpg", og_published_time="2025-07-21"))
    (post,) = check(f"{site.url}/mira/7", ON_LOOPBACK).posts
    assert post["text"] == WHALE and "image_not_downloaded" in post["problems"][0]
    assert "/closed/1.jpg" not in site.paths


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ("/dam", {}, "private address"),
        ("/closed/1", ON_LOOPBACK, r"robots\.txt"),
        ("/gone", ON_LOOPBACK, "no such page"),
        ("/app", ON_LOOPBACK, "may need a sign-in"),
        ("/robots.txt", ON_LOOPBACK, "no web page"),
    ],
)
def test_a_link_that_gives_no_post_is_refused_with_its_cause(site, workspace, path, settings, message):
    site.files["/app"] = shell("")
    with pytest.raises(InputError, match=f"{message}.*screenshot"):
        xpose_ray.check(site.url + path, workspace, overrides=settings)
    assert not workspace.exists()


def test_a_link_inside_a_post_is_not_opened(site, check):
    check(text=f"{site.url}/dam", overrides=ON_LOOPBACK)
    assert site.paths == []


def test_with_no_library_it_gives_duplicates_and_links_and_names_what_would_help(workspace, tmp_path):
    posts = [
        {"id": "a", "text": DAM, "image": DEMO / "images/flood.jpg"},
        {"id": "b", "text": f"RT @mira: {DAM.upper()}"},
        {"id": "c", "text": "Wow & look", "image": DEMO / "images/flood.jpg"},
        {"id": "d", "text": WHALE},
    ]
    report = xpose_ray.check(posts, workspace, out=tmp_path / "out.jsonl", overrides=QUICK, quiet=True)
    assert [post["duplicates"] for post in report.posts] == [["b", "c"], ["a", "c"], ["a", "b"], []]
    assert report.posts[2]["search_links"]["The web"].endswith("?q=Wow%20look")
    assert [len(post["search_links"]) for post in report.posts] == [4, 2, 4, 2]
    assert "again with --web" in report.notes[-1] and "import pages" in report.notes[-2]
    assert "xpose build --web" in xpose_ray.check(posts[:1], workspace, overrides=QUICK, quiet=True).notes[-1]
    written = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert written["duplicates"] == "b, c" and written["search_by_hand"] == report.posts[0]["search_links"]["The web"]

    xpose_ray.import_data("pages", DEMO / "pages", workspace)
    report = xpose_ray.check(posts, workspace, overrides=QUICK, quiet=True)
    assert report.posts[0]["excerpts"] and not any("--web" in note for note in report.notes)


def test_web_does_not_vouch_for_a_strangers_providers(library, tmp_path, monkeypatch):
    open_workspace(library).update_manifest(settings={"search": {"text_providers": ["local", "factcheck"]}})
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    with pytest.raises(SetupError, match="text_providers"):
        with_web(True, library, None, ())


def test_web_searches_for_these_posts_and_never_for_earlier_ones_unasked(site, workspace):
    with FakeServices(link=lambda seen, rank: f"{site.url}/dam") as services:
        settings = SETTINGS | {"search.wikipedia.base_url": f"{services.url}/wikipedia", "fetch.enabled": False}

        def check(text, web=None):
            return xpose_ray.check(workspace=workspace, text=text, web=web, overrides=settings, quiet=True)

        check(DAM)
        assert not services.searches
        assert check(DAM, web=True).posts[0]["excerpts"]
        check(WHALE, web=False)
        with pytest.raises(SetupError, match="1 earlier post"):
            check(WHALE, web=True)
        assert [(seen.service, seen.query) for seen in services.searches] == [("wikipedia", DAM.rstrip("."))]
