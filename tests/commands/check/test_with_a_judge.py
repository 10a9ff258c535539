import pytest

import xpose_ray
from tests.commands.check.shared import DAM, WHALE
from tests.helpers import DEMO, on_endpoint, write_csv
from tests.vlm.chat_server import default_reply

pytestmark = pytest.mark.slow


@pytest.fixture
def judge(chat):
    def reply(seen):
        if seen.step != "verdict":
            return default_reply(seen)
        if "whale" in seen.tagged("post"):
            return {"verdict": "perhaps"}
        denied = "has not burst" in seen.tagged("evidence")
        return {"reasoning": "Denied.", "verdict": "Misleading" if denied else "accurate", "confidence": 90}

    chat.reply = reply
    return {"judge.kind": "vlm", "judge.vlm": on_endpoint(chat, "judge")["judge.vlm"]}


def asked(chat):
    return [seen for seen in chat.requests if seen.step == "verdict"]


def test_a_vlm_sees_the_post_its_image_and_its_quotes_and_is_paid_once(check, chat, judge):
    for band in (0.65, 0.95):
        report = check(text=DAM, images=DEMO / "images/flood.jpg", overrides=judge | {"verdicts.unsure_to": band})
        (post,) = report.posts
        assert (post["probability"], post["calibrated"], report.model) == (0.9, False, "zero-shot test-vlm")
        assert (post["verdict"], post["reason"]) == (("misleading", None) if band < 0.9 else ("unsure", "uncertain"))
    (seen,) = asked(chat)
    assert (seen.tagged("post"), len(seen.images)) == (DAM, 1)


def test_the_quote_that_decides_comes_first(check, judge):
    (post,) = check(text=DAM, images=DEMO / "images/flood.jpg", overrides=judge | {"judge.rank_quotes": True}).posts
    first, *others = post["excerpts"]
    assert "has not burst" in first["text"]
    assert first["influence"] == pytest.approx(0.8)
    assert {excerpt["influence"] for excerpt in others[:5]} == {0}


def test_a_bad_reply_is_one_counted_unsure_post(check, library, judge, tmp_path):
    report = check(write_csv(tmp_path / "posts.csv", ["text"], [WHALE], [DAM], ["Qzx vvk."]), overrides=judge)
    assert [post["reason"] for post in report.posts] == ["judge_failed", None, "no_evidence"]
    assert xpose_ray.status(library)["failures"] == {"verdicts": {"vlm_wrong_shape": 1}}
