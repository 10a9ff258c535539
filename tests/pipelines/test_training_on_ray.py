import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ray.tune.logger import JsonLoggerCallback
from safetensors.numpy import load_file

import xpose_ray
from tests.helpers import rows, train_inline
from tests.ray_head import wait_until
from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.models import open_model

pytestmark = pytest.mark.usefixtures("head")


class Tracker(JsonLoggerCallback):
    """Ray's own logger, and what its files hold for each run that has ended."""

    def setup(self, **_):
        self.runs = {}

    def log_trial_end(self, trial, failed=False):
        super().log_trial_end(trial, failed)
        assert not failed and str(trial) not in self.runs
        parameters, results = (Path(trial.local_path, name).read_text() for name in ("params.json", "result.json"))
        epochs = [json.loads(line) for line in results.splitlines()]
        names = {"epoch": "training_iteration", "loss": "loss", "validation_macro_f1": "validation_macro_f1"}
        history = [{ours: epoch[theirs] for ours, theirs in names.items()} for epoch in epochs]
        self.runs[str(trial)] = json.loads(parameters), history


def arguments(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def card(workspace, name):
    return json.loads((workspace / "models" / name / "model.json").read_text())


def assert_same_weights(first, second, tolerance):
    weights = [load_file(folder / "model.safetensors") for folder in (first, second)]
    for name, expected in weights[0].items():
        # Softmax ignores what all keys share, so some gradients of queries and keys are only rounding, which Adam
        # scales up to whole steps. The probabilities show that those rows agree where it matters.
        rows = slice(len(expected) * 2 // 3 if "in_proj" in name else 0, None)
        np.testing.assert_allclose(weights[1][name][rows], expected[rows], atol=tolerance, err_msg=name)
    workspace = open_workspace(first.parents[1])
    posts = PostSet(workspace, load_config(None, (), workspace.manifest.settings))
    probabilities = [
        open_model(None, f, posts.config).probabilities(posts, posts.rows["test"]) for f in (first, second)
    ]
    np.testing.assert_allclose(*probabilities, atol=tolerance)


def kill_once(head, condition, *command):
    environment = head.environment | {"RAY_ADDRESS": head.address}
    with subprocess.Popen([sys.executable, "-m", "xpose_ray", *map(str, command)], env=environment) as job:
        wait_until(lambda: condition() or job.poll() is not None, 300)
        assert job.poll() is None, "it ended before it could be killed"
        job.kill()


def test_a_killed_run_on_two_workers_resumes_and_reaches_the_weights_of_one(built, head, tmp_path):
    settings = {"detector.trent.dropout": 0, "train.epochs": 30, "train.patience": 30, "train.batch_size": 47}
    alone = shutil.copytree(built, tmp_path / "alone")
    train_inline(alone, "m", settings)

    command = ["-w", built, "--name=m", *arguments(settings | {"train.workers": 2, "run.checkpoint_every_s": 0})]
    kill_once(head, lambda: any(built.glob("trials/*/checkpoint/index")), "train", *command)
    log = head.submit("jobs/train.py", *command)
    assert "epoch 30:" in log
    assert "epoch 1:" not in log
    assert "Audit: these scores may rest on leaks" in log
    assert_same_weights(alone / "models" / "m", built / "models" / "m", 1e-4)
    assert card(built, "m")["best_epoch"] > 3
    assert [epoch["epoch"] for epoch in card(built, "m")["history"]] == list(range(1, 31))
    assert f"tensorboard --logdir {built}/trials/tensorboard" in log
    assert card(built, "m")["encoder"]["image"]["encoder"] == "ViT-S-32-alt/random"


def test_data_that_outgrows_memory_streams_and_the_model_learns(built, capfd):
    settings, tracker = {"train.in_memory_limit_gib": 1e-6, "train.workers": 2}, Tracker()
    model = xpose_ray.train(built, overrides=settings, callbacks=[tracker])
    assert "(streamed)" in capfd.readouterr().err
    assert model.card["scores"]["test"]["macro_f1"] >= 90
    ((parameters, epochs),) = tracker.runs.values()
    assert (parameters["detector.trent.width"], parameters["train.learning_rate"]) == (16, 0.003)
    assert epochs == model.card["history"] and len(epochs) == 6


def test_a_killed_sweep_resumes_and_keeps_the_best_finite_trial(built, head):
    space = {"detector": {"m": [3, 0, 1, 2]}, "train": {"learning_rate": [0.003, 1e30]}}
    command = ["-w", built, "--name=best", *arguments({"tune.space": space, "run.checkpoint_every_s": 0})]
    kill_once(head, lambda: len(list(built.glob("trials/*/result.json"))) >= 2, "tune", *command)
    finished = {file: file.stat().st_mtime_ns for file in built.glob("trials/*/result.json")}
    log = head.submit("jobs/tune.py", *command)
    assert "Training 8 trial" not in log
    assert {file: file.stat().st_mtime_ns for file in finished} == finished

    results = [json.loads(file.read_text())["score"] for file in built.glob("trials/*/result.json")]
    assert (len(results), results.count(None)) == (8, 4)
    best = card(built, "best")
    assert best["scores"]["validation"]["macro_f1"] == pytest.approx(max(filter(None, results)))
    report = xpose_ray.evaluate(built, model="best")
    (row,) = report["rows"]
    assert report["notes"] == []
    verdicts = {verdict["post_id"]: verdict for verdict in rows("verdicts", built)}
    assert len(verdicts) == 72
    assert verdicts["p001"]["probability"] < 0.5 < verdicts["p002"]["probability"]
    assert "hoax" in verdicts["p002"]["excerpts"][0]["text"]
    assert row["test"]["macro_f1"] == best["scores"]["test"]["macro_f1"]


def test_poor_trials_are_stopped_early(built):
    space = {"detector": {"m": None}, "train": {"learning_rate": [0.003, 1e-9, 2e-9, 3e-9]}}
    settings = {"tune.space": space, "tune.stop_poor_trials": True, "tune.grace_epochs": 4, "tune.gpus_per_trial": 0}
    tracker = Tracker()
    _, sweep = xpose_ray.tune(built, overrides=settings | {"tune.cpus_per_trial": 2}, quiet=True, callbacks=[tracker])
    assert sweep.winner.changes == {"train.learning_rate": 0.003}
    assert [(result.stopped_early, result.epochs) for _, result in sweep.results] == [(False, 6)] + [(True, 4)] * 3
    epochs = {parameters["train.learning_rate"]: len(own) for parameters, own in tracker.runs.values()}
    assert epochs == {0.003: 6, 1e-9: 4, 2e-9: 4, 3e-9: 4}
    assert {file.parent.name for file in built.glob("trials/tensorboard/*/events.*")} == tracker.runs.keys()


def test_a_failing_callback_loses_no_training_and_the_same_call_reports_it_again(built):
    class Unreachable(Tracker):
        def log_trial_start(self, trial):
            raise ConnectionError("no tracker")

    trained, tracker = train_inline(built, "m"), Tracker()
    with pytest.raises(SetupError, match=r"is not an instance of .*LoggerCallback"):
        xpose_ray.train(built, callbacks=[Tracker])
    with pytest.raises(SetupError, match=r"A callback failed .*no tracker"):
        xpose_ray.train(built, callbacks=[Unreachable()])
    xpose_ray.train(built, callbacks=[tracker])
    assert [epochs for _, epochs in tracker.runs.values()] == [trained.card["history"]]


def test_a_sweep_that_cannot_fit_is_refused(built):
    with pytest.raises(SetupError, match=r"tune\.gpus_per_trial"):
        xpose_ray.tune(built, overrides={"tune.gpus_per_trial": 8})
