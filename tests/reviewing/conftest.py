import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import xpose_ray
from tests.helpers import DEMO
from tests.reviewing.newsroom import ReviewServer, build_bulletins, build_newsroom

OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LAPTOP = {"width": 1366, "height": 768}


@pytest.fixture(scope="session")
def newsroom_once(tmp_path_factory):
    return build_newsroom(tmp_path_factory.mktemp("newsroom"))


@pytest.fixture
def newsroom(newsroom_once, workspace):
    return shutil.copytree(newsroom_once, workspace)


@pytest.fixture(scope="session")
def untouched(newsroom_once):
    """A server for the tests that change nothing."""
    with ReviewServer(newsroom_once) as server:
        yield server


@pytest.fixture
def with_findings(workspace):
    """The demo's posts with their findings, a detector's probabilities, and a review of the flood."""
    return shutil.copytree(Path(__file__).parents[1] / "release/format-1-findings/workspace", workspace)


@pytest.fixture(scope="session")
def bulletins(tmp_path_factory):
    return build_bulletins(tmp_path_factory.mktemp("bulletins"), 240)


@pytest.fixture(scope="session")
def server(bulletins):
    """A server for the tests that review. Each takes its own `posts`."""
    with ReviewServer(bulletins[0]) as server:
        yield server


@pytest.fixture
def posts(bulletins):
    """Three unreviewed posts that follow each other in the queue."""
    return [bulletins[1].pop(0) for _ in range(3)]


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, which must end before other tests start theirs."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFF_THE_NETWORK)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws in any tab, the policy blocks anything, or another host is asked."""
    with browser.new_context(viewport=LAPTOP) as context:
        problems, requests = [], []
        context.on("weberror", lambda failure: problems.append(failure.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        context.on("request", lambda request: requests.append(request.url))
        yield context.new_page()
        assert problems == []
        assert all(url.startswith(("http://127.0.0.1:", "blob:", "file:", "data:")) for url in requests)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    xpose_ray.import_data("pages", DEMO / "pages", location := tmp_path_factory.mktemp("served") / "workspace")
    return location
