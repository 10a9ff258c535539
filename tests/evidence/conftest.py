from tests.vlm.conftest import image, server, vlm  # noqa: F401
