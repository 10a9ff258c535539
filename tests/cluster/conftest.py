import pytest

from tests.cluster.objects import upload
from tests.cluster.s3_server import BUCKET, S3Server
from tests.helpers import DEMO
from xpose_ray.workspace import parts


@pytest.fixture(scope="session")
def s3_server():
    with S3Server() as server:
        yield server


@pytest.fixture(scope="module")
def s3(s3_server):
    """The server, with this process pointed at it."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_server.environment.items():
            patch.setenv(name, value)
        patch.delenv("AWS_SESSION_TOKEN", raising=False)
        yield s3_server


@pytest.fixture(scope="module")
def demo_files(s3):
    return upload(DEMO, f"s3://{BUCKET}/demo")


@pytest.fixture
def folder(s3):
    return s3.new_folder()


@pytest.fixture
def workspace(folder):
    return f"{folder}/workspace"


@pytest.fixture
def large_parts(monkeypatch):
    """Parts are read as large ones are: by Arrow while DuckDB scans, so that an error passes through both."""
    monkeypatch.setattr(parts, "KEEP_UP_TO_BYTES", 0)
