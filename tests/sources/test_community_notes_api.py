"""Post text and images from the X API, and what they cost."""

import time
import traceback
from collections import Counter

import pytest
from aiohttp import web

import xpose_ray
from tests.helpers import rows, table_files, write_csv
from tests.sources.test_community_notes import FALSE, POST, TRUE, note, posts, shard
from tests.sources.x_api import DELETED, PROTECTED, TOKEN, TOKEN_ENV, USD_PER_POST, FakeXApi, invented_text, refusal
from xpose_ray import SetupError
from xpose_ray.engine.spending import spent_usd
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.community_notes import x_api

pytestmark = pytest.mark.slow


@pytest.fixture
def x(monkeypatch):
    monkeypatch.setenv(TOKEN_ENV, TOKEN)
    monkeypatch.setattr(x_api, "FIRST_WAIT_S", 0.001)
    with FakeXApi() as server:
        yield server


@pytest.fixture
def run(x, tmp_path, workspace):
    def run(count, cap_usd=100, **settings):
        file = shard(tmp_path / "notes-00000.zip", [note(n, FALSE if n % 4 else TRUE) for n in range(count)])
        overrides = x.settings(cap_usd) | {f"imports.{name}": value for name, value in settings.items()}
        return xpose_ray.import_data("community-notes", file, workspace, overrides=overrides)

    return run


def posts_paid_for(workspace):
    return round(spent_usd(open_workspace(workspace)) / USD_PER_POST, 6)


def test_the_dry_run_is_right_and_a_later_download_pays_only_for_what_is_new(run, x, workspace, monkeypatch):
    with monkeypatch.context() as without_token:
        without_token.delenv(TOKEN_ENV)
        assert "2 calls to the X API for 120 posts, at most $0.600" in " ".join(run(120, dry_run=True).notes)
    assert not x.calls and not table_files(workspace) and not xpose_ray.status(workspace)["classes"]

    run(120)
    assert list(map(len, x.calls)) == [100, 20]
    assert posts(workspace, "text") == {n: invented_text(str(POST + n)) for n in range(120)}
    assert len({images[0] for images in posts(workspace, "images").values()}) == x.image_requests == 120

    requests = len(x.paths)
    assert run(120).counts["posts"] == run(120, notes={"x_api": False}).counts["posts"] == {"unchanged": 120}
    assert "1 call to the X API for 3 posts" in " ".join(run(123, dry_run=True).notes)
    assert len(x.paths) == requests
    assert run(123).counts["posts"] == {"unchanged": 120, "added": 3}
    assert posts_paid_for(workspace) == len(x.billed) == 123
    assert not any(TOKEN.encode() in file.read_bytes() for file in workspace.rglob("*") if file.is_file())


def test_the_cap_leaves_a_balanced_sample_and_a_higher_one_continues(run, x, workspace):
    for _ in range(2):
        assert "Stopped at the cap. Still needed: 1 call to the X API for 26 posts" in " ".join(run(40, 0.072).notes)
        assert posts_paid_for(workspace) == len(x.billed) == 14
    bought = [post for post in rows("posts", workspace) if post["text"] is not None]
    assert Counter(post["label"] for post in bought) == {"factually_correct": 7, "miscaptioned": 7}
    assert run(40, 0.2).counts["posts"] == {"unchanged": 14, "updated": 26}
    assert posts_paid_for(workspace) == len(x.billed) == 40


def test_posts_that_are_gone_or_have_no_photo_are_left_out_and_not_asked_for_again(run, x, workspace):
    ids = [str(POST + n) for n in range(7)]
    x.problems = {ids[0]: DELETED, ids[1]: PROTECTED, ids[2]: "internal-error"}
    x.media = {ids[3]: [], ids[4]: ["video"], ids[5]: ["photo", "video", "photo"]}
    x.fields = {ids[5]: {"note_tweet": {"text": "Long &amp; whole"}}, ids[6]: {"note_post": {"text": "Half \ud83d"}}}
    report = run(7)
    assert report.problems == {
        "post_deleted": ids[:1],
        "post_protected": ids[1:2],
        "x_api_no_answer": ids[2:3],
        "post_has_no_photo": ids[3:5],
    }
    run(7, notes={"x_api": False})
    assert posts(workspace, "text") == {2: None, 5: "Long & whole", 6: "Half \ufffd"}
    assert len(posts(workspace, "images")[5]) == 2
    assert posts_paid_for(workspace) == 4

    run(7, **{"notes.require_photo": False})
    assert x.calls[1:] == [ids[2:3]]
    assert sorted(posts(workspace, "text")) == [2, 3, 4, 5, 6]
    assert posts_paid_for(workspace) == 4


def test_an_image_that_was_down_is_fetched_later_for_free(run, x, workspace):
    x.images_down = True
    assert list(run(1).problems) == ["image_not_downloaded"]
    x.images_down = False
    run(1)
    assert len(posts(workspace, "images")[0]) == len(x.calls) == 1
    assert not rows("failures", workspace)


def test_only_what_the_users_file_lacks_is_bought(run, x, tmp_path, workspace):
    file = write_csv(tmp_path / "mine.csv", ["id", "text"], [POST, "Mine"])
    run(2, **{"notes.posts_file": str(file)})
    run(2)
    assert x.billed == [str(POST + 1)] and posts(workspace, "text")[0] == "Mine"


def test_a_rate_limit_is_waited_out_and_faults_cost_nothing(run, x, workspace):
    reset = int(time.time()) + 2
    x.script = [refusal(503), refusal(429, headers={"x-rate-limit-reset": str(reset)})]
    run(2)
    assert time.time() >= reset and len(x.calls) == 3
    assert posts_paid_for(workspace) == 2


@pytest.mark.parametrize(
    ("refusals", "message", "doubtful"),
    [
        (lambda: [refusal(401, detail=TOKEN)], "refused the token in X_BEARER_TOKEN", 0),
        (lambda: [refusal(402)], "no credit", 0),
        (lambda: [refusal(429, "usage-capped")], "no credit", 0),
        (lambda: [refusal(500, detail=TOKEN) for _ in range(5)], "failed 5 times, lastly with 500", 0),
        (lambda: [web.Response(status=302, headers={"Location": "/elsewhere"})], "answered 302", 0),
        (lambda: [web.json_response({"tweets": [TOKEN]})], "unknown shape", 1),
    ],
)
def test_a_bad_set_up_stops_the_import_and_keeps_what_was_bought(
    run, x, workspace, monkeypatch, refusals, message, doubtful
):
    monkeypatch.setattr(x_api, "POSTS_PER_CALL", 2)
    x.script = [None, *refusals()]
    with pytest.raises(SetupError, match=message) as raised:
        run(3)
    assert TOKEN not in "".join(traceback.format_exception(raised.value))
    assert posts_paid_for(workspace) == 2 + doubtful
    assert run(3).counts["posts"] == {"added": 3}
    assert len(x.billed) == 3


def test_a_call_that_timed_out_may_have_been_billed(run, x, workspace):
    x.handler = lambda _: time.sleep(0.2) or web.Response()
    with pytest.raises(SetupError, match="TimeoutError"):
        run(1, **{"notes.timeout_s": 0.05, "notes.max_attempts": 1})
    assert posts_paid_for(workspace) == 1


def test_no_token_is_refused_before_any_call(run, x, monkeypatch):
    monkeypatch.delenv(TOKEN_ENV)
    with pytest.raises(SetupError, match="X_BEARER_TOKEN"):
        run(1)
    assert not x.calls
