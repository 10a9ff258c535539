"""A table cannot make the product reach a private address."""

from dataclasses import replace

import pytest
from aiohttp import web

import xpose_ray
from tests.helpers import picture, rows, write_csv
from tests.web_server import WebServer
from xpose_ray.commands.check.importing import import_for_check
from xpose_ray.commands.check.inputs import Asked
from xpose_ray.config.loading import config_from
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post
from xpose_ray.web import addresses

SETTING = "fetch.allow_private_addresses"


@pytest.fixture
def server():
    with WebServer(lambda request: web.Response(body=picture())) as server:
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
    monkeypatch.setattr(addresses, "is_public", lambda host: host == "127.0.0.2")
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
