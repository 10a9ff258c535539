import pytest
from PIL import Image

from tests.vlm.chat_server import ChatServer
from xpose_ray.vlm.backends import load_vlm


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running


@pytest.fixture
def vlm(server):
    return load_vlm(server.settings(max_attempts=1))


@pytest.fixture
def image():
    return Image.new("RGB", (320, 200), "skyblue")
