import json

import pytest

from tests.detectors.generated import WIDTHS, tiny
from xpose_ray.config import load_config
from xpose_ray.detectors.base import make_detector
from xpose_ray.errors import SetupError
from xpose_ray.training.saved_model import model_files
from xpose_ray.training.trials import Trial


def recipe(*overrides):
    config = load_config("cpu", [f"detector.{override}" for override in overrides])
    return Trial(None, "data", ("true", "false"), config.detector, config.train, 0).recipe


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("name=reddot", r"detector\.name: .* nearest is red-dot, of trent, "),
        ("rerenk=false", r"Did you mean detector\.rerank\?"),
        ("red-dot.width=8", r"as detector\.red_dot\.KEY"),
        ("ccn=8", r"as detector\.ccn\.KEY"),
        ("ccn.widht=8", r"no setting detector\.ccn\.widht\. detector\.ccn has: width, dropout"),
        ("muse.width=0", r"detector\.muse\.width: .* greater than 0 \(got 0\)"),
        ("aitr.width=20", r"detector\.aitr: heads \(8\) must divide width \(20\)"),
    ],
)
def test_a_wrong_setting_is_named_whichever_detector_is_chosen(override, message):
    with pytest.raises(SetupError, match=message):
        recipe(override)


def test_a_recipe_depends_on_the_chosen_detectors_settings_alone():
    plain = recipe("name=ccn")
    assert recipe("name=ccn", "ccn.width=1024", "muse.width=8", "trent.width=8") == plain
    assert recipe("name=trent", "ccn.width=8", "trent.fast=false") == recipe("name=trent")
    assert len({plain, recipe("name=ccn", "ccn.width=8"), recipe("name=ccn", "m=1"), recipe("name=muse")}) == 4


def test_a_card_records_the_chosen_detectors_defaults():
    settings = tiny("ccn", muse={"width": 8})
    files = model_files(make_detector(settings, WIDTHS, 2), {"detector": settings.model_dump()})
    recorded = json.loads(files["model.json"])["detector"]
    assert recorded["ccn"] == {"width": 16, "dropout": 0.1}
    assert not {"muse", "trent"} & recorded.keys()
