import pytest

from xpose_ray.common import kept_models


@pytest.mark.parametrize(("needed", "is_kept"), [(0, True), (2**60, False)])
def test_a_model_is_kept_unless_another_needs_its_memory(monkeypatch, needed, is_kept):
    monkeypatch.setattr(kept_models, "MIN_FREE_BYTES", needed)
    monkeypatch.setattr(kept_models, "_loaders", [])
    one, other = (kept_models.kept(lambda name: object()) for _ in range(2))
    model = one("a")
    other("b")
    assert (one("a") is model) == is_kept
