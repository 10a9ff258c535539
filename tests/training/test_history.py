import json
import struct
from dataclasses import replace

import pytest
from ray.tune.logger import LoggerCallback
from tensorboardX.proto.event_pb2 import Event

from tests.detectors.generated import generate, small
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines.tracking import tracking
from xpose_ray.training.history import TENSORBOARD_FOLDER
from xpose_ray.training.trials import Trial

EXAMPLES = generate()


def trial_in(folder, **settings):
    train = TrainSettings(**{"epochs": 5, "learning_rate": 0.003} | settings)
    return Trial(
        open_workspace(folder, create=True).store, "data", ("a", "b", "c"), small(m=2), train, checkpoint_every_s=0
    )


def run(trial, killed_after=None):
    def after_epoch(epoch):
        if epoch.number == killed_after:
            raise InterruptedError

    if killed_after:
        with pytest.raises(InterruptedError):
            trial.run(EXAMPLES, EXAMPLES, after_epoch)
    else:
        trial.run(EXAMPLES, EXAMPLES, after_epoch)
    return trial


def scalars(folder, tag):
    """A record is its length, a checksum, an event and another checksum."""
    files = sorted(folder.glob(f"{TENSORBOARD_FOLDER}/trent_m=2_lr=0.003_*/events.out.tfevents.*"))
    data, points = b"".join(file.read_bytes() for file in files), []
    while data:
        (size,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        points += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return points


def test_a_run_that_is_killed_after_its_checkpoint_has_each_epoch_once(tmp_path, tmp_path_factory):
    expected = run(trial_in(tmp_path_factory.mktemp("whole"))).history()
    trial = run(trial_in(tmp_path), killed_after=2)
    assert [step for step, _ in scalars(tmp_path, "loss")] == [1, 2]
    run(replace(trial, checkpoint_every_s=3600), killed_after=4)
    assert run(trial).history() == expected
    assert [epoch["epoch"] for epoch in expected] == [1, 2, 3, 4, 5]
    assert max(epoch["validation_macro_f1"] for epoch in expected) == trial.result().score
    for tag in ("loss", "validation_macro_f1"):
        assert scalars(tmp_path, tag) == [(epoch["epoch"], pytest.approx(epoch[tag])) for epoch in expected]


def test_a_checkpoint_from_before_histories_resumes_with_the_epochs_that_follow(tmp_path):
    trial = run(trial_in(tmp_path), killed_after=3)
    (tmp_path / "trials" / trial.recipe / "history.json").unlink()
    assert [epoch["epoch"] for epoch in run(trial).history()] == [4, 5]


def test_a_run_that_diverges_leaves_valid_json(tmp_path):
    history = run(trial_in(tmp_path, learning_rate=1e30)).history()
    assert history[-1]["validation_macro_f1"] is None
    assert json.loads(json.dumps(history, allow_nan=False)) == history


def test_one_callback_needs_no_list():
    ended = []

    class Tracker(LoggerCallback):
        def on_experiment_end(self, trials, **info):
            ended.append(trials)

    with tracking([], Tracker()):
        pass
    assert ended == [[]]
