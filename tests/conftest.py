import os
import shutil
import tempfile

# Before anything imports Ray.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# A stray call would otherwise start a Ray with its own defaults, which leave loopback.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
# Where the product notes the settings that its user has trusted. It is removed as this process ends.
STATE = tempfile.TemporaryDirectory(prefix="xpose-state-")
os.environ["XDG_STATE_HOME"] = STATE.name
for name in ("RAY_ADDRESS", "XPOSE_WORKSPACE", "XPOSE_CONFIG", "XPOSE_NODES"):
    os.environ.pop(name, None)

from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
import yaml  # noqa: E402
from hypothesis import Phase, settings  # noqa: E402

from tests.evidence.calls.services import KEY, KEY_VARIABLES  # noqa: E402
from tests.ray_head import RayHead  # noqa: E402
from tests.vlm.chat_server import ChatServer  # noqa: E402
from xpose_ray.config import files  # noqa: E402

pytest_plugins = ["tests.stand_in"]

# Shrinking a failure can take many minutes, and the seed reproduces it anyway.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


# A test that uses one of these is slow unless it is marked `quick`.
SLOW_FIXTURES = {"head", "shared_data", "s3"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes the tests that share a Ray cluster, which go first, and the other takes a file at a time."""
    items.sort(key=lambda item: "head" not in item.fixturenames)
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames) and not item.get_closest_marker("quick"):
            item.add_marker(pytest.mark.slow)
        group = "ray" if "head" in item.fixturenames else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def light_default_preset(tmp_path_factory):
    """OCR, stances and the library's vectors are slow to load, so a test has them only if it asks for `FINDINGS`.

    So is SigLIP 2, which only the commands that the tests start as processes use.
    """
    presets = shutil.copytree(files.PRESETS, tmp_path_factory.mktemp("light") / "presets")
    light = {"image_text": {"enabled": False}, "stances": {"enabled": False}, "library": {"vectors": False}}
    preset = presets / "cpu.yaml"
    preset.write_text(yaml.safe_dump(yaml.safe_load(preset.read_text()) | light | {"encoder": {"kind": "pair"}}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PRESETS", presets)
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """One two-CPU cluster for all tests, joined by this process."""
    with RayHead(tmp_path_factory.mktemp("ray-home"), dict.fromkeys(KEY_VARIABLES.values(), KEY)) as head:
        yield head


@pytest.fixture
def without_ray(monkeypatch):
    from tests.without_ray import run_without_ray

    run_without_ray(monkeypatch)


@pytest.fixture
def chat():
    with ChatServer() as server:
        yield server


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspace"
