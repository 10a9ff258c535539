"""A table cannot make the product reach a private address, and the token of an address is not kept."""

from dataclasses import replace

import pytest
from aiohttp import web

import xpose_ray
from tests.helpers import picture, rows, write_csv
from tests.sources.test_clips import film, shots
from tests.web_server import WebServer
from xpose_ray.commands.check.importing import import_for_check
from xpose_ray.commands.check.inputs import Asked
from xpose_ray.config.loading import config_from
from xpose_ray.evidence.calls.image_access import can_fetch
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources import image_store
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post
from xpose_ray.web import download
from xpose_ray.workspace.keys import digest

SETTING = "fetch.allow_private_addresses"


@pytest.fixture
def server():
    with WebServer(lambda request: web.Response(body=picture(len(request.query.get("key", ""))))) as server:
        yield server


def imported(source, tmp_path, workspace, overrides=()):
    file = write_csv(tmp_path / "p.csv", ["id", "text", "image"], ["p", "A flood", source])
    return xpose_ray.import_data("posts", file, workspace, overrides=overrides).problems


@pytest.mark.parametrize(
    "source",
    [
        "http://127.0.0.1:{}/a.jpg",
        "http://localhost:{}/a.jpg",
        "s3://bucket/a.jpg?scheme=http&endpoint_override=127.0.0.1:{}",
        "fsspec+http://127.0.0.1:{}/a.jpg",
    ],
)
def test_a_private_address_is_a_counted_problem(server, tmp_path, workspace, source):
    (problem,) = imported(source.format(server.port), tmp_path, workspace)["image_private_address"]
    assert SETTING in problem
    assert (server.paths, rows("posts", workspace, "images")) == ([], [[]])


def test_a_redirect_is_guarded_too(server, tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(download, "is_public", lambda host: host == "127.0.0.2")
    with WebServer(lambda request: web.Response(status=302, headers={"Location": server.url}), "127.0.0.2") as outer:
        assert list(imported(f"{outer.url}/a.jpg", tmp_path, workspace)) == ["image_private_address"]
    assert (outer.paths, server.paths) == (["/a.jpg"], [])


def test_importing_again_with_the_setting_brings_the_image(server, tmp_path, workspace):
    imported(f"{server.url}/a.jpg", tmp_path, workspace)
    assert not imported(f"{server.url}/a.jpg", tmp_path, workspace, {SETTING: True})
    assert (len(rows("posts", workspace, "images")[0]), rows("failures", workspace)) == (1, [])


@pytest.mark.parametrize("allowed", [False, True])
def test_check_names_the_setting_in_the_posts_row(server, tmp_path, workspace, allowed):
    opened, posts = open_workspace(workspace, create=True), [Post("p", "A flood", [f"{server.url}/a.jpg"])]
    with opened.writing() as run_id:
        config, folder = config_from({}, {SETTING: allowed}), File.existing(tmp_path)
        asked = replace(Asked.alone("A flood", (), None, config.imports), posts=posts, folder=folder)
        _, (problems,) = import_for_check(Importer(opened, run_id), asked, config, lambda *_: None)
    assert (len(server.paths), [SETTING in problem for problem in problems]) == ((1, []) if allowed else (0, [True]))


def test_a_strangers_workspace_cannot_allow_it(server, tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    open_workspace(workspace, create=True).update_manifest(settings=config_from({}, {SETTING: True}).to_remember())
    with pytest.raises(xpose_ray.SetupError, match=SETTING):
        imported(f"{server.url}/a.jpg", tmp_path, workspace)
    assert server.paths == []


@pytest.mark.parametrize("allowed", [False, True])
def test_the_setting_governs_a_table_of_pages(server, tmp_path, workspace, allowed):
    page = ["https://news.example/a", "The dam held.", f"{server.url}/a.jpg"]
    file = write_csv(tmp_path / "pages.csv", ["url", "text", "image"], page)
    xpose_ray.import_data("pages", file, workspace, overrides={SETTING: allowed})
    assert server.paths == ["/a.jpg"] * allowed


def test_the_token_of_an_image_that_failed_is_neither_shown_nor_stored(server, tmp_path, workspace):
    (problem,) = imported(f"{server.url}/a.jpg?size=2&token=hunter2", tmp_path, workspace)["image_private_address"]
    assert "a.jpg?size=2&token=REDACTED" in problem
    assert "hunter2" not in str([rows(table, workspace) for table in ("posts", "failures", "outcomes")])


@pytest.mark.parametrize("address", ["//{}/a.jpg?size=2&token=hunter2#top", "//mira:hunter2@{}/a.jpg"])
def test_an_image_is_stored_without_its_token_and_is_still_asked_for_once(server, tmp_path, workspace, address):
    source = "http:" + address.format(f"127.0.0.1:{server.port}")
    for _ in range(2):
        assert not imported(source, tmp_path, workspace, {SETTING: True})
    ((name,),) = rows("posts", workspace, "image_sources")
    assert "/a.jpg" in name and len(server.paths) == 1
    assert "hunter2" not in str([rows(table, workspace) for table in ("posts", "outcomes")])
    assert not can_fetch(server.url, name) and not can_fetch(server.url, source)


def test_images_whose_addresses_differ_only_in_what_looks_like_a_token_stay_apart(server, tmp_path, workspace):
    urls = [f"{server.url}/image?key={key}" for key in ("a", "bb", "ccc")]
    for listed in (urls[:2], urls):
        file = write_csv(tmp_path / "p.csv", ["text", "image"], ["A flood", "|".join(listed)])
        xpose_ray.import_data("posts", file, workspace, overrides={SETTING: True})
    posts = {post["post_id"]: len(set(post["images"])) for post in rows("posts", workspace)}
    assert posts == {digest("A flood", urls[:2])[:16]: 2, digest("A flood", urls)[:16]: 3}


def test_a_post_that_was_stored_with_a_token_loses_it_and_keeps_its_image(server, tmp_path, workspace, monkeypatch):
    source = f"{server.url}/a.jpg?token=hunter2"
    with monkeypatch.context() as as_in_earlier_releases:
        as_in_earlier_releases.setattr(image_store, "stored_name", image_store.short_name)
        imported(source, tmp_path, workspace, {SETTING: True})
    assert rows("posts", workspace, "image_sources") == [[source]]
    assert not imported(source, tmp_path, workspace, {SETTING: True})
    assert "hunter2" not in str(rows("posts", workspace)) and len(server.paths) == 1


def test_the_frames_of_a_clip_are_named_without_its_token(tmp_path, workspace):
    with WebServer(lambda request: web.Response(body=film(shots(0, 1)))) as server:
        for _ in range(2):
            imported(f"{server.url}/a.mp4?token=hunter2#t=1", tmp_path, workspace, {SETTING: True})
    (names,) = rows("posts", workspace, "image_sources")
    assert [name.count("#t=") for name in names] == [1, 1] and "hunter2" not in str(names) and len(server.paths) == 1
