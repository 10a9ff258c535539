import pytest

from tests.evidence.calls.services import FakeServices


@pytest.fixture
def services(monkeypatch):
    with FakeServices() as services:
        for name, key in services.environment().items():
            monkeypatch.setenv(name, key)
        yield services
