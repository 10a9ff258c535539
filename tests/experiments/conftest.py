import shutil

import pytest

import xpose_ray
from tests.experiments.stand_in import SMALL_TRENT, TINY_CLIP, write_stand_in
from tests.helpers import build_inline


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return write_stand_in(tmp_path_factory.mktemp("x-pose"))


@pytest.fixture(scope="session")
def built_once(stand_in, tmp_path_factory):
    """The `xpose` preset, with small models swapped in by setting."""
    location = tmp_path_factory.mktemp("built") / "workspace"
    xpose_ray.import_data("xpose", stand_in, location)
    on_a_cpu = {f"{stage}.pool": {"gpus": 0, "cpus": 1, "replicas": 1} for stage in ("excerpts", "embeddings")}
    build_inline(location, {"encoder.clip": TINY_CLIP, **on_a_cpu, **SMALL_TRENT}, preset="xpose")
    return location


@pytest.fixture
def built(built_once, workspace):
    return shutil.copytree(built_once, workspace)
