import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import xpose_ray
from tests.commands.check.shared import DAM, QUICK, WHALE
from tests.helpers import DEMO, xpose
from xpose_ray.commands.check import request
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow

POSTS = [{"text": DAM, "image": DEMO / "images/flood.jpg", "posted_at": "2025-03-14"}, {"text": WHALE}]


def test_a_list_and_a_data_frame_give_the_same_results_which_serialise(check):
    steps = []
    report = check(POSTS, on_progress=lambda *step: steps.append(step))
    frame = pd.DataFrame(POSTS).assign(posted_at=pd.to_datetime(["2025-03-14", None]))
    assert json.loads(json.dumps(report.as_json()))["posts"] == report.posts == check(frame).posts
    assert report.posts[0]["facts"][0]["kind"] == "earlier_image"
    assert ("search", 0, 3) in steps and ("search", 3, 3) in steps


@pytest.mark.parametrize("posts", [[], ["A text"], [{"body": "A text"}]])
def test_rows_that_are_no_posts_are_refused(check, posts):
    with pytest.raises(xpose_ray.InputError):
        check(posts)


def test_of_two_checks_at_once_the_second_waits_its_turn(check):
    with ThreadPoolExecutor(2) as threads:
        reports = list(threads.map(lambda text: check(text=text), [DAM, WHALE]))
    assert all(report.posts[0]["excerpts"] for report in reports)


def test_the_wait_is_bounded_and_ends_in_a_public_error(check, library, monkeypatch):
    monkeypatch.setattr(request, "WAIT_FOR_WRITER_S", 0.2)
    with open_workspace(library).writing(), pytest.raises(xpose_ray.BusyError):
        check(text=DAM)


def test_check_and_build_print_json(check, library):
    check(text=DAM, overrides=QUICK)
    assert json.loads(xpose("check", "--text", WHALE, "-w", library, "--json").stdout)["posts"][0]["text"] == WHALE
    assert json.loads(xpose("build", "-w", library, "--json").stdout)["posts"] == 2
    assert json.loads(xpose("build", "-w", library, "--json", "--dry-run").stdout)["usd"] == 0
