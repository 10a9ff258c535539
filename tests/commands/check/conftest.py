import shutil

import pytest

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.helpers import DEMO


@pytest.fixture(scope="session")
def library_once(tmp_path_factory):
    location = tmp_path_factory.mktemp("library") / "workspace"
    xpose_ray.import_data("pages", DEMO / "pages", location)
    return location


@pytest.fixture
def library(library_once, workspace):
    return shutil.copytree(library_once, workspace)


@pytest.fixture
def check(library):
    def run(file=None, overrides=None, **options):
        return xpose_ray.check(file, library, overrides=QUICK | (overrides or {}), quiet=True, **options)

    return run
