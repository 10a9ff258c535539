import shutil

import pytest

from tests.reviewing.newsroom import ReviewServer, build_newsroom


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
