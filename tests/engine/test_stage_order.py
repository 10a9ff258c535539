import pytest

from tests.helpers import make_stage
from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.evidence.stages import open_workspace


def test_a_stage_that_comes_before_one_that_it_reads_is_refused_by_name(workspace, monkeypatch):
    monkeypatch.setattr("xpose_ray.evidence.context.ORDER", ("snippets", "search", "fetch"))
    with pytest.raises(SetupError, match="snippets reads hits, so put it after search"):
        make_stage("snippets", open_workspace(workspace, create=True), load_config())
