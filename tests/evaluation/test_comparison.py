import json
import shutil

import numpy as np
import pytest

import xpose_ray
from tests.helpers import NO_MODELS, build_inline, on_endpoint, picture, write_csv, xpose
from xpose_ray import SetupError
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.evaluation.comparison import Comparison
from xpose_ray.evaluation.scoring import by_kind
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.sweep import run_here

SMALL = {
    "tune.space": {"detector": {"m": [0, 3]}, "train": {"learning_rate": [0.003]}},
    "evaluate": {"detectors": ["trent-plus", "muse"], "seeds": [0], "conditions": ["configured"]},
    "detector.trent_plus.learning_rate_scale": 10,
}


def compare_inline(location, overrides=(), others=()):
    workspace = open_workspace(location)
    config = load_config(None, SMALL | dict(overrides), workspace.manifest.settings)
    comparison = Comparison(run_here, None, lambda *embedded_already: None, Progress(quiet=True))
    return comparison.report(workspace, config, list(map(open_workspace, others)))


@pytest.fixture
def other_set(tmp_path):
    """Three classes of its own, and no evidence."""
    (tmp_path / "a.jpg").write_bytes(picture())
    labels = ["true", "miscaptioned", "out-of-context"] * 2
    posts = write_csv(
        tmp_path / "o.csv", ["text", "image", "label"], *([f"Post {n}", "a.jpg", x] for n, x in enumerate(labels))
    )
    xpose_ray.import_data("posts", posts, tmp_path / "other")
    return tmp_path / "other"


def test_one_command_sets_detectors_and_a_vlm_against_trent_here_and_on_another_set(built, other_set, head, chat):
    def reply(seen):
        verdict = "misleading" if "hoax" in seen.tagged("evidence") else "accurate"
        return {"reasoning": "", "verdict": verdict, "confidence": 90}

    chat.reply = reply
    build_inline(other_set, NO_MODELS)
    settings = SMALL | {"evaluate.judges": {"a|vlm": {"vlm": on_endpoint(chat, "judge")["judge.vlm"]}}}
    changes = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    log = head.submit("jobs/evaluate.py", "--compare", "--test-on", other_set, "-w", built, *changes)

    table, other = json.loads((built / "reports" / "comparison.json").read_text())["comparison"]
    trent, plus, muse, vlm = table["rows"]
    assert [row["name"] for row in table["rows"]] == ["trent", "trent-plus", "muse", "a|vlm"]
    assert len(list(built.glob("trials/*/result.json"))) == 3 * 2
    assert (plus["chosen"]["detector.m"], muse["parameters"]) == (3, 596_737)
    assert min(row["training_seconds"] for row in (trent, plus, muse)) > 0
    assert (vlm["test"]["macro_f1"], len(chat.requests)) == (100, 12 + 6)
    assert muse["against_reference"]["macro_f1"] == pytest.approx(muse["test"]["macro_f1"] - trent["test"]["macro_f1"])
    assert "| a\\|vlm | 100.0" in log

    assert (other["name"], other["posts"], len(other["rows"])) == ("other", {"test": 6}, 4)
    kinds = {kind: (scores["posts"], scores["accuracy"]) for kind, scores in other["rows"][-1]["by_kind"].items()}
    assert kinds == {"miscaptioned": (4, 50), "out-of-context": (4, 50)}
    assert "Accuracy against out-of-context" in log


@pytest.mark.slow
def test_a_set_with_a_given_split_is_scored_on_its_test_posts(built, tmp_path):
    copy = shutil.copytree(built, tmp_path / "copy")
    own, other = compare_inline(built, {"evaluate.detectors": "trent"}, [copy])["comparison"]
    assert own["rows"][0]["test"] == other["rows"][0]["test"]


def test_a_set_that_is_not_ready_is_refused_before_any_training(built, other_set):
    with pytest.raises(SetupError, match=r"--test-on .*other: 6 posts are not built"):
        compare_inline(built, others=[other_set])
    assert not (built / "trials").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tune.space.detector.trent.dropout": [0, 0.2]}, "unequal sweeps"),
        ({"evaluate.judges": {"muse": {}}}, "name of a detector"),
        ({"evaluate.detectors": "mse"}, "nearest is muse"),
    ],
)
def test_an_unfair_or_mistyped_comparison_is_refused(built, overrides, message):
    with pytest.raises(SetupError, match=message):
        compare_inline(built, overrides)


def test_test_on_needs_compare(built):
    assert "needs --compare" in xpose("evaluate", "-w", built, "--test-on", built).stderr


def test_each_kind_of_false_is_scored_against_the_true_posts():
    labels = ["true", "true", "old", "old", "edited"]
    found = by_kind(labels, np.array([0, 0, 1, 1, 1], bool), np.array([[0, 1, 1, 1, 0]], bool), np.arange(5))
    assert {kind: round(scores["accuracy"]) for kind, scores in found.items()} == {"old": 75, "edited": 33}
