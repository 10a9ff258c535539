import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from tests.detectors.generated import fit, generate, small, tiny
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.errors import SetupError
from xpose_ray.training.batches import predict
from xpose_ray.training.metrics import scores
from xpose_ray.training.run import Run

pytestmark = pytest.mark.filterwarnings("error")

# 65 posts in batches of 16 leave a last batch of one row.
TRAIN, VALIDATION = generate(65), generate(40, seed=1)


def quick(**settings):
    return TrainSettings(**{"learning_rate": 1e-2, "batch_size": 16, "epochs": 4, **settings})


def assert_same_weights(one, other):
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), atol=0, rtol=0)


def saving_into(folder):
    folder.mkdir()
    return lambda run, _: (folder / "checkpoint.safetensors").write_bytes(run.checkpoint()["checkpoint.safetensors"])


def last_checkpoint(settings):
    files = {}
    return fit(TRAIN, VALIDATION, small(), settings, 2, on_epoch=lambda run, _: files.update(run.checkpoint())), files


def last_weights(folder):
    tensors = safetensors.torch.load_file(folder / "checkpoint.safetensors")
    return {name: tensor for name, tensor in tensors.items() if name.startswith("weights/")}


@pytest.mark.parametrize(("classes", "precision"), [(2, "fp32"), (3, "fp32"), (2, "bf16")])
def test_learns_what_only_the_evidence_tells(classes, precision):
    train, validation = generate(256, classes=classes), generate(80, seed=1, classes=classes)
    settings = quick(batch_size=64, epochs=6, precision=precision)
    assert fit(train, validation, small(), settings, classes).progress.best_score > 80
    assert fit(train, validation, small(m=0), settings, classes).progress.best_score < 65


def test_of_epochs_that_are_all_right_the_last_is_kept():
    run = Run(small(), quick(epochs=9, patience=2), VALIDATION.widths, 2)
    kept = []
    for score in (50, 50, 100, 100, 80):
        run.record(score)
        kept.append(run.progress.best_epoch)
    assert kept == [1, 1, 3, 4, 4]


def test_stops_when_patience_runs_out_and_keeps_the_best_epoch():
    epochs = []
    fitted = fit(
        TRAIN, VALIDATION, small(), quick(epochs=50, patience=3), 2, on_epoch=lambda _, epoch: epochs.append(epoch)
    )
    assert [epoch.number for epoch in epochs] == list(range(1, fitted.progress.best_epoch + 4))
    assert [epoch.is_last for epoch in epochs] == [False] * (fitted.progress.epochs - 1) + [True]
    assert fitted.progress.best_score == max(epoch.score for epoch in epochs) == epochs[-1].best_score
    assert not fitted.model.training
    assert_same_weights(fitted, fit(TRAIN, VALIDATION, small(), quick(epochs=fitted.progress.best_epoch), 2))
    predicted = predict(fitted.model, VALIDATION).argmax(axis=1)
    assert scores(VALIDATION.labels, predicted, 2)["macro_f1"] == fitted.progress.best_score


@pytest.mark.parametrize(
    ("name", "stopped_after"), [("trent", 1), ("trent", 3), ("trent", 4), ("ccn", 1), ("eric-fnd", 2), ("red-dot", 2)]
)
def test_a_resumed_run_equals_an_unbroken_one(name, stopped_after):
    checkpoints = {}

    def run(**options):
        losses = []

        def on_epoch(run, epoch):
            losses.append(epoch.loss)
            checkpoints[epoch.number] = run.checkpoint()

        return fit(TRAIN, VALIDATION, tiny(name, {"dropout": 0.3}), quick(), 2, on_epoch=on_epoch, **options), losses

    whole, losses = run()
    resumed, later_losses = run(resume=checkpoints[stopped_after])
    assert later_losses == losses[stopped_after:]
    assert resumed.progress == whole.progress
    assert_same_weights(resumed, whole)


def test_a_foreign_or_damaged_checkpoint_is_refused():
    _, files = last_checkpoint(quick(epochs=1))
    with pytest.raises(SetupError, match="another model"):
        fit(TRAIN, VALIDATION, small({"width": 8}), quick(), 2, resume=dict(files))
    with pytest.raises(SetupError, match="damaged"):
        fit(TRAIN, VALIDATION, small(), quick(), 2, resume=files | {"checkpoint.safetensors": b"cut"})


def test_the_seed_decides_the_run():
    first, second = (fit(TRAIN, VALIDATION, small(), quick(epochs=1, seed=seed), 2) for seed in (0, 1))
    assert not torch.equal(first.model.classifier.weight, second.model.classifier.weight)


def test_divergence_stops_the_run():
    settings = quick(learning_rate=1e30)
    fitted, files = last_checkpoint(settings)
    assert fitted.progress.best_score is None
    assert (fitted.progress.best_epoch, fitted.progress.epochs) == (0, 1)
    assert fit(TRAIN, VALIDATION, small(), settings, 2, resume=files).progress.epochs == 1


def test_later_divergence_keeps_the_best_finite_epoch():
    poisoned = replace(TRAIN, text=TRAIN.text * np.nan)
    fitted = fit(lambda number: [TRAIN if number == 1 else poisoned], VALIDATION, small(), quick(), 2)
    assert (fitted.progress.best_epoch, fitted.progress.epochs) == (1, 2)
    assert np.isfinite(predict(fitted.model, VALIDATION)).all()


def test_streamed_batches_train_as_those_in_memory():
    def stream(number):
        order = np.random.default_rng([0, number]).permutation(len(TRAIN))
        yield TRAIN.take([])
        yield from (TRAIN.take(order[start : start + 16]) for start in range(0, len(TRAIN), 16))

    assert_same_weights(*(fit(train, VALIDATION, small(m=2), quick(), 2) for train in (stream, TRAIN)))


def test_unlabelled_posts_are_left_out():
    partly = replace(TRAIN, labels=np.where(np.arange(len(TRAIN)) % 3, TRAIN.labels, -1))
    labelled, unlabelled = partly.take(partly.labels >= 0), partly.take(partly.labels < 0)
    assert_same_weights(*(fit(examples, examples, small(), quick(), 2) for examples in (partly, labelled)))
    with pytest.raises(SetupError, match="No training post"):
        fit(unlabelled, labelled, small(), quick(), 2)
    with pytest.raises(SetupError, match="No validation post"):
        fit(labelled, unlabelled, small(), quick(), 2)


@pytest.mark.parametrize("fast", [False, True])
def test_trains_and_predicts_with_no_evidence_or_image_at_all(fast):
    posts = generate(600, slots=0)
    posts = replace(posts, image=np.zeros_like(posts.image), has_image=np.zeros(600, bool))
    detector = small({"fast": fast})
    model = fit(posts.take(slice(20)), posts, detector, quick(epochs=1), 2).model
    assert predict(model, posts).sum(axis=1) == pytest.approx(np.ones(600))
    assert predict(model, posts.take([])).shape == (0, 2)


def train_into(folder, name="trent"):
    """Batches of five split unevenly between two ranks, and the last of 21 posts leaves one rank with none."""
    settings = quick(batch_size=5, learning_rate=1e-3)
    fit(TRAIN.take(slice(21)), VALIDATION, tiny(name), settings, 2, on_epoch=saving_into(folder))


@pytest.mark.slow
def test_two_ranks_reach_the_weights_of_one(tmp_path):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    command = [sys.executable, "-m", "tests.training.test_loop", tmp_path]
    ranks = [subprocess.Popen([*command, rank], cwd=Path(__file__).parents[2], env=environment) for rank in "01"]
    try:
        train_into(tmp_path / "alone")
        assert [rank.wait(timeout=120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    alone, first, second = (last_weights(tmp_path / name) for name in ("alone", "0", "1"))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, alone, atol=1e-5, rtol=0)
    torch.testing.assert_close(*(last_weights(tmp_path / f"normalised{rank}") for rank in "01"), atol=0, rtol=0)


if __name__ == "__main__":
    folder, rank = sys.argv[1:]
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=int(rank), world_size=2)
    train_into(Path(folder, rank))
    train_into(Path(folder, f"normalised{rank}"), "ccn")
    dist.destroy_process_group()


def test_balancing_the_classes_gives_the_rare_one_more_probability():
    everything = generate(256)
    rare = np.flatnonzero(everything.labels == 1)[:12]
    skewed = everything.take(np.concatenate([np.flatnonzero(everything.labels == 0), rare]))

    def rare_share(balance_classes):
        fitted = fit(skewed, VALIDATION, small(m=0), quick(epochs=1, balance_classes=balance_classes), 2)
        return predict(fitted.model, VALIDATION)[:, 1].mean()

    assert rare_share(True) > 1.5 * rare_share(False)
